"""Failures, grouped by their first wrong step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from boltons.iterutils import bucketize

from iterdec.core.steps import END, Tokens, Unit, differing, is_last, without_end
from iterdec.evaluation.diagnosis import Failure, WrongStep
from iterdec.evaluation.mistakes import typical
from iterdec.evaluation.report.marking import visible

ROWS = 8

ENDINGS = {
    "halted": "wrong answer",
    "unsure": "wrong guess",
    "did_not_halt": "did not halt",
    "cycle": "went round a cycle",
    "truncated": "reached the length limit",
    "empty": "empty source",
}


@dataclass(frozen=True)
class Grouping:
    title: str
    groups: dict[str, list[int]]
    """By its label, each group's places in the test set."""
    others: int
    """Failures in groups too small to be listed."""
    tokens: bool = False
    """Whether the labels are the task's own tokens."""


def groupings(failures: Sequence[Failure], unit: Unit, rewrites: bool) -> list[Grouping]:
    """By the kind of mistake, and for tasks of several steps, by which step and what it does."""
    found = [_largest("What went wrong", _by_mistake(failures, unit))]
    wrong = {one.number: one.first_wrong_step for one in failures if one.first_wrong_step}
    if any(step.number > 1 or not is_last(_tokens(step.gold, unit)) for step in wrong.values()):
        found.append(_by_number(wrong))
        if rewrites:
            starts = bucketize(wrong, lambda number: _first_changed(wrong[number], unit))
            found.append(_largest("The first token it should change", starts, tokens=True))
    return found


def mistake(failure: Failure, unit: Unit) -> str:
    """How the first wrong step differs from the gold one, or failing that how the trace ended."""
    if failure.known:
        return "the training file disagrees"
    if (step := failure.first_wrong_step) is None:
        return ENDINGS[failure.status]
    gold, output = _tokens(step.gold, unit), _tokens(step.output, unit)
    wanted, written = without_end(gold), without_end(output)
    if failure.status == "truncated" and output == wanted[: len(output)] != wanted:
        return ENDINGS["truncated"]  # Right as far as it was let go.
    if wanted == written:
        return "ended too early" if is_last(output) else "did not end"
    if written == _tokens(step.input, unit):
        return "changed nothing"
    missing, extra = Counter(wanted) - Counter(written), Counter(written) - Counter(wanted)
    if missing:
        return "wrong tokens" if extra else "left tokens out"
    return "extra tokens" if extra else "wrong order"


def sample(failures: Sequence[Failure], unit: Unit, count: int) -> list[int]:
    """The numbers of typical failures of each kind, taking the kinds in turn."""
    kinds = sorted(_by_mistake(typical(failures), unit).values(), key=len)
    return [number for number in chain(*zip_longest(*kinds[::-1])) if number][:count]


def _by_mistake(failures: Sequence[Failure], unit: Unit) -> dict[str, list[int]]:
    return bucketize(failures, lambda one: mistake(one, unit), lambda one: one.number)


def _largest(title: str, members: dict[str, list[int]], tokens: bool = False) -> Grouping:
    groups = sorted(members.items(), key=lambda pair: -len(pair[1]))
    shown = ROWS if len(groups) <= ROWS else ROWS - 1
    return Grouping(title, dict(groups[:shown]), sum(len(own) for _, own in groups[shown:]), tokens)


def _by_number(wrong: dict[int, WrongStep]) -> Grouping:
    width = -(-max(step.number for step in wrong.values()) // ROWS)
    members = bucketize(wrong, lambda number: (wrong[number].number - 1) // width * width + 1)
    groups = {
        f"steps {low:,} to {low + width - 1:,}" if width > 1 else f"step {low}": numbers
        for low, numbers in sorted(members.items())
    }
    return Grouping("Which step it was", groups, 0)


def _first_changed(step: WrongStep, unit: Unit) -> str:
    before = _tokens(step.input, unit)
    read, _ = differing(before, without_end(_tokens(step.gold, unit)))
    return visible([before[read.start]], unit) if read else "(none)"


def _tokens(text: str, unit: Unit) -> Tokens:
    """The reverse of `spell`."""
    if unit == "words":
        return tuple(text.split())
    rest = text.removesuffix(f" {END}")
    return tuple(rest) if rest == text else (*rest, END)
