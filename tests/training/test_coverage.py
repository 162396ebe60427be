import pytest

import iterdec
from iterdec.tasks import TASKS
from iterdec.training.dataset import prepare
from iterdec.training.plan import resolve
from iterdec.training.summary import summarise


def count_one(row):
    at = row.index("#") if "#" in row else len(row)
    if at == 0:
        return [*row[1:], iterdec.END]
    return [*row[1:at], "#", *str(int("".join(row[at + 1 :]) or 0) + 1)]


def warnings(task, **choices):
    task, settings = resolve(task, "fast", {"valid_examples": 4, **choices})
    return [line for line in summarise(prepare(task, settings), settings) if "kind of step" in line]


@pytest.mark.parametrize(("tested", "expected"), [(19, 0), (25, 1)])
def test_counting_is_warned_of_only_past_a_carry_that_training_lacks(tested, expected):
    task = iterdec.make_task(
        lambda rng: rng.choices("abcd", k=rng.randint(1, 15)),
        count_one,
        tests={"long": [["a"] * tested]},
    )
    found = warnings(task, examples=300)
    assert len(found) == expected
    assert all("test set 'long'" in text and "2 0'" in text for text in found)


@pytest.mark.parametrize("name", ["pcfg/systematicity", "cartesian", "addition"])
def test_a_built_in_task_is_not_warned_of(name):
    assert name in TASKS
    assert warnings(name, examples=500) == []
