from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import tokenise
from iterdec.tasks.addition import TASK, draw
from iterdec.tasks.splits import make_splits, named_tests


def lengths(example):
    return tuple(map(len, "".join(example.source).split("+")))


def test_a_step_takes_a_column(cli):
    assert cli("steps", "addition", "9 7 + 8").out == (
        "9 7 + 8\n9 + carry 5\n+ carry 0 5\n1 0 5 [END]\n"
    )


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**30), st.integers(0, 10**30), st.sampled_from(list(TASK.schemes)))
def test_the_steps_lead_to_the_sum(first, second, scheme):
    steps = TASK.steps_of(tuple(f"{first}+{second}"), scheme)
    assert TASK.scheme(scheme).answer_of(steps) == tuple(str(first + second))


def test_training_has_every_pair_of_lengths_up_to_ten_and_no_other():
    splits = make_splits(TASK, Settings(examples=2000))
    sizes = range(1, 11)
    assert set(map(lengths, splits.train + splits.valid)) == {(a, b) for a in sizes for b in sizes}


def test_the_harder_sets_have_the_lengths_in_their_names():
    for name, examples in named_tests(TASK, None, list(TASK.harder)).items():
        assert set(map(lengths, examples)) == {(int(name.partition("-")[0]),) * 2}


def test_drawn_examples_agree_with_their_steps():
    rng = Random(0)
    for example in (draw(rng) for _ in range(100)):
        assert len(TASK.steps_of(example)) == len(example.answer)


@pytest.mark.parametrize("scheme", TASK.schemes)
@pytest.mark.parametrize(
    "source",
    [
        "",
        "1 2",
        "1 +",
        "+ 1",
        "12 + 9",
        "0 1 + 2",
        "1 + 2 + 3",
        "1 + 2 =",
        "1 + 2 = 3",
        "carry",
        "² + 1",
    ],
)
def test_malformed_sources_are_refused(source, scheme):
    with pytest.raises(InputError):
        TASK.steps_of(tokenise(source), scheme)
