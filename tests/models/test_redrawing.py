import re
from random import Random

import pytest

from iterdec.core.kinds import KindsVocabulary
from iterdec.core.steps import END, NOT_COPIED, Step, record
from iterdec.core.vocabulary import Vocabulary
from iterdec.models.batching import StepTable
from iterdec.models.redrawing.letters import Letters
from iterdec.models.redrawing.surroundings import Surroundings
from iterdec.models.redrawing.words import CopiedWords


def table_of(steps, kind=Vocabulary):
    return StepTable(steps, kind(word for one in steps for word in one.input + one.output))


def one_step(source, answer):
    return Step(tuple(source), (*answer, END), (NOT_COPIED,) * (len(answer) + 1))


def redrawn(redraw, table, count=200):
    rng, unseen = Random(0), dict.fromkeys(f"new{number}" for number in range(20))
    for _ in range(count):
        one = redraw(table[rng.randrange(len(table))], rng)
        yield [table.vocabulary.decode(ids, unseen) for ids in (one.input, one.output)]


@pytest.mark.parametrize(
    ("sources", "solve"),
    [
        (["windowWidth", "parentEmail"], lambda s: re.sub("([A-Z])", r"_\1", s).lower()),
        (["24.08.1955", "01.01.1976"], lambda s: "-".join(s.split(".")[::-1])),
        (["7 Jun 1993", "16 Jun 2001"], lambda s: f"{s[-4:]}-06-{s.split()[0]:0>2}"),
        (["lemonade", "carousel"], lambda s: f"{s}-{s}"),
    ],
)
def test_redrawn_letters_and_digits_still_obey_the_task(sources, solve):
    table = table_of([one_step(one, solve(one)) for one in sources], KindsVocabulary)
    pairs = {("".join(a), "".join(b[:-1])) for a, b in redrawn(Letters(table), table)}
    assert len(pairs) > 50
    assert [answer for _, answer in pairs] == [solve(source) for source, _ in pairs]


@pytest.mark.parametrize(("marks", "varies"), [("...", True), (".!.", False)])
def test_an_initial_is_redrawn_where_it_decides_nothing(marks, varies):
    names = ["Hanna", "Louis", "Ottmar"]
    steps = [one_step(name, name[0] + mark) for name, mark in zip(names, marks, strict=True)]
    table = table_of(steps, KindsVocabulary)
    found = list(redrawn(Letters(table), table))
    assert all(answer[0] == source[0] and len(answer) == 3 for source, answer in found)
    assert (len({source[0] for source, _ in found}) > 3) == varies


def test_a_redrawn_tail_is_copied_and_leaves_the_step_and_what_follows_it_alone():
    def first_sum(row):
        return [str(int(row[0]) + int(row[2])), *row[3:]]

    rows = [tuple(text.split()) for text in ("1 + 2 + 3 + 4 + 5", "4 + 4 + 1 + 1", "1 + 1 + 2")]
    outputs = [record(first_sum, row) for row in rows]
    table = table_of([Step(a, b.tokens, b.origins) for a, b in zip(rows, outputs, strict=True)])
    pairs = list(redrawn(Surroundings(table, from_left=True), table))
    assert len({before for before, _ in pairs}) > 10
    assert all([*after] == first_sum(before) for before, after in pairs)
    assert {(before[:5], len(before)) for before, _ in pairs} == {(r[:5], len(r)) for r in rows}


def swap_at_last_mark(row):
    if "~" not in row:
        return [*row, END]
    at = len(row) - 1 - row[::-1].index("~")
    return [*row[: at - 1], row[at + 1], row[at - 1], *row[at + 2 :]]


def test_other_surroundings_give_right_steps_and_change_one_side_only():
    rows = [tuple(text) for text in ("abcde~fgh", "ij~klmno~pxyz", "uvw")]
    outputs = [record(swap_at_last_mark, row) for row in rows]
    table = table_of([Step(a, b.tokens, b.origins) for a, b in zip(rows, outputs, strict=True)])
    pairs = list(redrawn(Surroundings(table), table))
    assert all([*after] == swap_at_last_mark(before) for before, after in pairs)
    texts = {"".join(before) for before, _ in pairs}
    assert {"de~fgh", "abcde~fxyz", "no~pxyz", "uvw"} <= texts
    assert all(
        text.startswith("abcde~f") or text.endswith("e~fgh") for text in texts if "~f" in text
    )

    redraw, rng = Surroundings(table), Random(1)
    for step in (redraw(one, rng) for _ in range(50) for one in table):
        copies = zip(step.output, step.origins, strict=True)
        assert all(old == NOT_COPIED or step.input[old] == id_ for id_, old in copies)


@pytest.mark.parametrize("from_left", [True, False])
def test_an_end_that_is_copied_twice_is_not_taken_for_a_tail(from_left):
    def twice(row):
        return [*row[1:], *row[1:]] if row[0] == "2" else [*row, END]

    rows = [tuple("2abcdef"), tuple("uvwxyz")]
    outputs = [record(twice, row) for row in rows]
    table = table_of([Step(a, b.tokens, b.origins) for a, b in zip(rows, outputs, strict=True)])
    pairs = redrawn(Surroundings(table, from_left), table)
    assert all([*after] == twice(before) for before, after in pairs)


def test_a_new_tails_unseen_words_differ_from_the_steps_own():
    rows = [tuple("abc~de"), tuple("u~vwxy")]
    outputs = [record(swap_at_last_mark, row) for row in rows]
    steps = [Step(a, b.tokens, b.origins) for a, b in zip(rows, outputs, strict=True)]
    table = StepTable(steps, Vocabulary("~"))
    inputs = [before for before, _ in redrawn(Surroundings(table), table)]
    assert max(map(len, inputs)) == 8
    assert all(len(set(one)) == len(one) for one in inputs)


def test_only_words_that_are_always_copied_become_unseen_ones():
    table = table_of([one_step(["swap", a, b], [b, a]) for a in "xy" for b in "uv"])
    pairs = list(redrawn(CopiedWords(table), table))
    assert {before[0] for before, _ in pairs} == {"swap"}
    assert all(after[:2] == before[:0:-1] for before, after in pairs)
    assert ("swap", "new0", "new1") in {before for before, _ in pairs}
