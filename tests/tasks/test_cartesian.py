from random import Random

import pytest

from iterdec.core.errors import InputError
from iterdec.core.steps import SEP, spell, tokenise
from iterdec.tasks import TASKS
from iterdec.tasks.cartesian import draw
from iterdec.tasks.splits import held_out_tests

TASK = TASKS["cartesian"]
SOURCE = "1 2 [SEP] a b"


@pytest.mark.parametrize(
    ("scheme", "number", "history", "output"),
    [
        ("token-short", 1, "", "1 a"),
        ("token-long", 1, "", "1 a"),
        ("token-short", 3, "1 b", "2 a"),
        ("token-long", 4, "1 a [SEP] 1 b [SEP] 2 a", "2 b [END]"),
        ("row-short", 2, "1 a [SEP] 1 b", "2 a [SEP] 2 b [END]"),
        ("row-long", 2, "1 a [SEP] 1 b", "2 a [SEP] 2 b [END]"),
    ],
)
def test_the_form_of_a_step(scheme, number, history, output):
    step = list(TASK.scheme(scheme).unroll(tokenise(SOURCE)))[number - 1]
    assert spell(step.input) == f"{SOURCE} [SEP2] {history}".strip()
    assert spell(step.output) == output


@pytest.mark.parametrize("name", TASK.schemes)
def test_every_scheme_leads_to_the_product(name):
    scheme, rng = TASK.scheme(name), Random(0)
    for _ in range(30):
        source = draw(rng).source
        digits, letters = (side.split() for side in spell(source).split(SEP))
        product = " [SEP] ".join(f"{digit} {letter}" for digit in digits for letter in letters)
        assert spell(scheme.answer_of(list(scheme.unroll(source)))) == product


def test_the_sizes_of_the_test_sets():
    sizes = {
        name: {(one.source.index(SEP), one.source[::-1].index(SEP)) for one in examples}
        for name, examples in held_out_tests(TASK).items()
    }
    up_to_5 = {(digits, letters) for digits in range(1, 6) for letters in range(1, 6)}
    assert sizes == {"up-to-5x5": up_to_5, "6x5": {(6, 5)}, "5x6": {(5, 6)}, "6x6": {(6, 6)}}


@pytest.mark.parametrize(
    "source", ["", "1 a", "[SEP] a", "1 [SEP]", "1 1 [SEP] a", "a [SEP] 1", "1 [SEP] a [SEP2]"]
)
def test_malformed_sources_are_refused(source):
    with pytest.raises(InputError):
        list(TASK.scheme().unroll(tokenise(source)))


@pytest.mark.parametrize("name", TASK.schemes)
def test_the_sorted_task_ignores_the_sources_order(name):
    task = TASKS["cartesian/sorted"]
    answer = task.scheme(name).answer_of(task.steps_of(tokenise("7 2 [SEP] c a"), name))
    assert spell(answer) == "2 a [SEP] 2 c [SEP] 7 a [SEP] 7 c"
