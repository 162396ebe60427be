from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import Example, spell, tokenise
from iterdec.files.pairs import read_examples
from iterdec.tasks import TASKS
from iterdec.tasks.pcfg import has_held_out_pair
from iterdec.tasks.pcfg.generator import draw_program, draw_uniform_program
from iterdec.tasks.pcfg.language import BINARY, UNARY, check, operation_positions, solve, states
from iterdec.tasks.splits import make_splits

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
    [
        ("productivity", lambda one: len(operation_positions(one)) > 8),
        ("systematicity", has_held_out_pair),
    ],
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
    counts = [len(operation_positions(one.source)) for one in long]
    assert (min(counts), max(counts), sum(counts)) == (9, 35, 130_100)
    unusual = read_examples(official_pcfg / "systematicity/test.src")
    assert all(has_held_out_pair(one.source) for one in unusual)


@pytest.mark.parametrize(
    ("scheme", "output"),
    [
        ("rightmost", "copy append echo a , prepend b , c d"),
        ("leftmost", "copy append a a , prepend b , reverse d c"),
        ("rightmost-2", "copy append echo a , c d b"),
        ("rightmost-4", "copy a a c d b"),
    ],
)
def test_what_a_first_step_carries_out(scheme, output):
    source = tokenise("copy append echo a , prepend b , reverse d c")
    assert spell(TASKS["pcfg/random"].steps_of(source, scheme)[0].output) == output


def test_the_random_order_takes_each_innermost_operation_and_no_other():
    task = TASKS["pcfg/random"]
    sources = [tokenise(f"append copy {n} , prepend append a , b , echo c") for n in range(40)]
    outputs = {spell(task.steps_of(one, "random")[0].output) for one in sources}
    assert {"".join(filter(str.isalpha, output)) for output in outputs} == {
        "appendprependappendabechoc",
        "appendcopyprependabechoc",
        "appendcopyprependappendabcc",
    }


@pytest.mark.parametrize("scheme", TASKS["pcfg/random"].schemes)
def test_every_scheme_leads_to_the_answer(scheme):
    rng = Random(0)
    for size in [*range(1, 14)] * 4:
        program = draw_uniform_program(rng, size)
        example = Example(tuple(program), tuple(interpret(program)))
        stride = {"rightmost-2": 2, "rightmost-4": 4, "direct": size}.get(scheme, 1)
        assert len(TASKS["pcfg/random"].steps_of(example, scheme)) == -(-size // stride)


def test_uniform_programs_take_each_tree_equally_often():
    rng, shapes = Random(0), Counter()
    for program in (draw_uniform_program(rng, 2, 1) for _ in range(6000)):
        shapes["".join("u" * (one in UNARY) + "b" * (one in BINARY) or "." for one in program)] += 1
    mixed = [shapes[shape] for shape in ("ub...", "bu...", "b..u.")]
    assert mixed == pytest.approx([6000 * 2 * 0.6 * 0.4 / 3] * 3, rel=0.1)


def test_the_harder_sets_are_what_their_names_say():
    harder, rng = TASKS["pcfg/productivity"].harder, Random(0)
    for _ in range(10):
        source = harder["100-operations"].draw(rng).source
        assert len(operation_positions(source)) == 100
        assert max(map(len, states(list(source)))) < 1000
        source = harder["50-symbols"].draw(rng).source
        parts = [part.split() for part in spell(source).split(",")]
        assert len(operation_positions(source)) <= 8
        assert {len(part) - len(operation_positions(part)) for part in parts} == {50}
