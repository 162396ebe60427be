"""The table of known rows, and where it stands beside a network's answers."""

import pytest

from iterdec.core.notation import Notation
from iterdec.core.steps import END, Example
from iterdec.core.trace import Trace, TraceStep
from iterdec.loop.known import KnownRows, Table

LETTERS = Notation("characters", "characters")


def table(*rows):
    return Table.of([Example(tuple(row[0]), tuple(row[1:])) for row in rows], LETTERS)


def answers(traces):
    return ["".join(one.answer) for one in traces]


def reliability(source, *rows):
    known = KnownRows(table(*rows), LETTERS)
    return known.reliability(known.traces((source,))[0])


def test_the_commonest_answer_comes_first_and_on_a_tie_the_first():
    known = KnownRows(table("a1", "a2", "a2", "b3", "b1", "c"), LETTERS)
    assert [answers(known.traces((one,))) for one in "abcd"] == [["2", "1"], ["3", "1"], [""], []]
    assert [one.confidence for one in known.traces(("a",))] == [2 / 3, 1 / 3]


def test_a_correction_replaces_every_earlier_row_of_its_source():
    assert table("a1", "a1", "b1", "b2").corrected_by(table("a2")) == table("a2", "b1", "b2")


@pytest.mark.parametrize(
    ("count", "steps", "expected", "asked", "taken"),
    [
        (1, False, ["1"], [(), ("z",)], 1),
        (1, True, ["1"], [("a",), ("z",)], 2),
        (3, False, ["1", "2", "9"], [("a",), ("z",)], 2),
    ],
)
def test_the_network_is_asked_only_for_steps_or_runners_up(count, steps, expected, asked, taken):
    seen = []

    def decode(sources):
        for source in sources:
            seen.append(source)
            first = TraceStep(source, ("x",), -1)
            traces = [
                Trace(source, (first, TraceStep(("x",), (one, END), -1)), (one,), "halted")
                for one in "19"
            ]
            yield traces[:count] if source else [Trace((), (), (), "empty")]

    known = KnownRows(table("a1", "a2"), LETTERS)
    old, new = known.nbest([("a",), ("z",)], decode, count, steps)
    assert (answers(old), seen, len(old[0].steps)) == (expected, asked, taken)
    assert (old[0].known, old[0].confidence, new[0].known) == (True, 0.5, False)


def test_known_does_not_mean_certain():
    others = [f"{one}1" for one in "bcdefghijk"]
    assert reliability("a", "a1", *others) == pytest.approx(12 / 13)
    assert reliability("a", "a1", "a2", *others) < 0.5
    # Where other sources have several answers, one row says less than many do.
    mixed = [*others * 2, *(f"{one}2" for one in "bcdef")]
    once, often = reliability("a", "a1", *mixed), reliability("a", *["a1"] * 9, *mixed)
    assert once < 0.8 < 0.9 < often
