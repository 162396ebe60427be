from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.data.pairs import read_examples
from iterdec.data.splits import make_splits
from iterdec.errors import InputError
from iterdec.settings import Settings
from iterdec.steps import spell, tokenise
from iterdec.tasks import TASKS
from iterdec.tasks.pcfg import has_held_out_pair
from iterdec.tasks.pcfg.generator import draw_program
from iterdec.tasks.pcfg.language import BINARY, UNARY, check, count_operations, solve

RIGHTMOST = TASKS["pcfg/random"].scheme()


def interpret(tokens):
    """Recursive descent, which takes its expression off the front of the list."""
    if tokens[0] in UNARY:
        return UNARY[tokens.pop(0)](interpret(tokens))
    if tokens[0] in BINARY:
        name, first = tokens.pop(0), interpret(tokens)
        assert tokens.pop(0) == ","
        return BINARY[name](first, interpret(tokens))
    string = []
    while tokens and tokens[0] not in (",", *UNARY, *BINARY):
        string.append(tokens.pop(0))
    assert string
    return string


def test_the_papers_example_unrolls_as_printed(cli):
    assert cli("steps", "pcfg/random", "swap_first_last repeat copy J4 A9 N7 V8").out == (
        "swap_first_last repeat copy J4 A9 N7 V8\n"
        "swap_first_last repeat J4 A9 N7 V8\n"
        "swap_first_last J4 A9 N7 V8 J4 A9 N7 V8\n"
        "V8 A9 N7 V8 J4 A9 N7 J4 [END]\n"
    )


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("copy a b c", "a b c"),
        ("reverse a b c", "c b a"),
        ("shift a b c", "b c a"),
        ("echo a b c", "a b c c"),
        ("swap_first_last a b c d", "d b c a"),
        ("swap_first_last a", "a"),
        ("repeat a b", "a b a b"),
        ("append a b , c", "a b c"),
        ("prepend a b , c", "c a b"),
        ("remove_first a b , c", "c"),
        ("remove_second a b , c", "a b"),
    ],
)
def test_each_operation(program, answer):
    assert spell(solve(program.split())) == answer


def test_steps_and_solver_agree_with_recursive_descent():
    rng = Random(0)
    for size in [*range(1, 20)] * 10:
        program = draw_program(rng, size)
        steps = list(RIGHTMOST.unroll(tuple(program)))
        assert len(steps) == size
        assert list(RIGHTMOST.answer_of(steps)) == solve(program) == interpret(program.copy())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["a", "a", ",", "copy", "append"]), max_size=7))
def test_exactly_the_malformed_programs_are_refused(program):
    rest = program.copy()
    try:
        interpret(rest)
    except (AssertionError, IndexError):
        rest = ["malformed"]
    if rest:
        with pytest.raises(InputError):
            check(program)
    else:
        check(program)


def test_a_program_that_explodes_is_refused():
    with pytest.raises(InputError, match="limit"):
        list(RIGHTMOST.unroll(tokenise("repeat " * 60 + "a")))


@pytest.mark.parametrize(
    ("split", "is_test"),
    [("productivity", lambda one: count_operations(one) > 8), ("systematicity", has_held_out_pair)],
)
def test_generated_data_obeys_the_splits_rule(split, is_test):
    splits = make_splits(TASKS[f"pcfg/{split}"], Settings(examples=3000))
    assert not any(is_test(one.source) for one in splits.train + splits.valid)
    assert all(is_test(one.source) for one in splits.tests["test"])


def test_the_solver_agrees_with_every_official_target(official_pcfg):
    files = sorted(official_pcfg.glob("*/*.src"))
    examples = [example for path in files for example in read_examples(path)]
    assert len(examples) >= 36_089
    assert all(tuple(solve(list(one.source))) == one.answer for one in examples)


def test_the_splits_rules_are_those_of_the_official_tests(official_pcfg):
    long = read_examples(official_pcfg / "productivity/test.src")
    counts = [count_operations(one.source) for one in long]
    assert (min(counts), max(counts), sum(counts)) == (9, 35, 130_100)
    unusual = read_examples(official_pcfg / "systematicity/test.src")
    assert all(has_held_out_pair(one.source) for one in unusual)
