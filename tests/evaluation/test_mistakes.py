"""The error rate by token, confusions, typical failures and the baseline."""

from functools import cache
from random import Random

from iterdec.core.notation import Notation
from iterdec.core.steps import Example
from iterdec.evaluation.baseline import look_up_else_copy
from iterdec.evaluation.diagnosis import Failure
from iterdec.evaluation.mistakes import Confusion, compare, edit_distance, typical
from iterdec.loop.known import KnownRows, Table


@cache
def slowly(left, right):
    if not (left and right):
        return len(left + right)
    kept = slowly(left[1:], right[1:]) + (left[0] != right[0])
    return min(kept, slowly(left[1:], right) + 1, slowly(left, right[1:]) + 1)


def compared(*rows):
    """Each row is a source, its gold answer and the model's."""
    examples = [Example(tuple(source), tuple(gold)) for source, gold, _ in rows]
    failures = [
        Failure(number, *row, "halted", None)
        for number, row in enumerate(rows, 1)
        if row[1] != row[2]
    ]
    return compare(examples, [tuple(row[2]) for row in rows], failures, "characters")


def test_the_edit_distance_is_levenshteins():
    rng = Random(0)
    for most in [5] * 300 + [80] * 10:
        left, right = (tuple(rng.choices("abc", k=rng.randrange(most))) for _ in range(2))
        assert edit_distance(left, right) == slowly(left, right)


def test_errors_are_counted_against_the_nearest_right_answer():
    errors, *_ = compared(
        ("a", "abcd", "abcd"), ("b", "xy", ""), ("c", "k", "lmn"), ("c", "lm", "lmn")
    )
    assert (errors.edits, errors.tokens, errors.rate) == (4, 10, 0.4)


def test_typical_failures_stand_for_the_commonest_confusions():
    _, confusions, failures = compared(
        ("s", "q", "z"),
        *(("s" * length, "cat", "kat") for length in (2, 9, 5)),
        *(("t" * length, "dogs", "dog") for length in (3, 4)),
    )
    assert confusions == [Confusion("c", "k", 3), Confusion("s", "", 2), Confusion("q", "z", 1)]
    assert [one.number for one in typical(failures)][:3] == [4, 5, 1]


def test_the_baseline_looks_up_or_else_copies_the_first_column():
    notation = Notation("characters", "characters", feature_columns=1)

    def rows(*pairs):
        return [Example(notation.read_source(source), tuple(answer)) for source, answer in pairs]

    known = KnownRows(Table.of(rows(("go\tPST", "went")), notation), notation)
    tests = rows(("go\tPST", "went"), ("go\tPRS", "go"), ("cut\tPST", "cut"), ("do\tPST", "did"))
    assert look_up_else_copy(known, tests).correct == 3
    assert look_up_else_copy(known, rows(("go\tPST", "go"))).correct == 0
