"""Exact match. It compares text, never ids, so two unknown words are not equal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import floor, sqrt
from pathlib import Path
from statistics import NormalDist
from typing import TypeVar

from boltons.iterutils import bucketize

from iterdec.core.errors import InputError
from iterdec.core.notes import note
from iterdec.core.steps import Example, Unit, composed, normalised
from iterdec.core.trace import Trace
from iterdec.files.text import filled_length, read_lines

Key = TypeVar("Key", int, str)

ANSWERED = ("halted", "unsure")
"""The statuses of traces that have an answer to score, if only a guess."""


@dataclass(frozen=True)
class Score:
    examples: int
    correct: int
    exact_match: float = field(init=False)
    interval: tuple[float, float] = field(init=False)
    """Wilson's 95% confidence interval for `exact_match`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "exact_match", self.correct / self.examples)
        object.__setattr__(self, "interval", wilson_interval(self.correct, self.examples))


def is_right(trace: Trace, example: Example, unit: Unit = "words") -> bool:
    return row_answered(trace, example, unit) is not None


def row_answered(trace: Trace, example: Example, unit: Unit) -> Example | None:
    """The example, or the alternative to it, whose answer the trace gives."""
    rows = (example, *example.alternatives) if trace.status in ANSWERED else ()
    return next((row for row in rows if normalised(row.answer, unit) == trace.answer), None)


def by_source(examples: Sequence[Example], rights: Sequence[bool]) -> Score | None:
    """Each source once, and right if any of its rows is. None unless one has several answers."""
    sources = {example.source for example in examples}
    if len({(example.source, example.answer) for example in examples}) == len(sources):
        return None
    return Score(len(sources), len({example.source for example in compress(examples, rights)}))


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(0.975)
    centre = (correct + z * z / 2) / (total + z * z)
    half = z * sqrt(correct * (total - correct) / total + z * z / 4) / (total + z * z)
    return centre - half if correct else 0.0, centre + half if correct < total else 1.0


def breakdown(outcomes: Iterable[tuple[Key, bool]]) -> dict[Key, Score]:
    """A score for each key, in rising order."""
    groups = bucketize(outcomes, lambda pair: pair[0], lambda pair: pair[1])
    return {key: Score(len(groups[key]), sum(groups[key])) for key in sorted(groups)}


def percent(share: float, digits: int = 1) -> str:
    """Rounded down, so that only a perfect score reads 100%."""
    return f"{floor(round(share * 10 ** (digits + 2), 6)) / 10**digits:.{digits}f}%"


def score_files(predictions: Path, gold: Path, unit: Unit = "words") -> Score:
    """Compare two files line by line, as words or exactly."""
    predicted, expected = (
        [
            " ".join(map(composed, line.split())) if unit == "words" else composed(line)
            for line in read_lines(path)
        ]
        for path in (predictions, gold)
    )
    filled = max(filled_length(predicted), filled_length(expected))
    count = min(len(predicted), len(expected))
    if not filled_length(expected):
        raise InputError(f"{gold}: no answers; put one on each line")
    if count < filled:
        raise InputError(
            f"{predictions} has {min(len(predicted), filled):,} lines but {gold} has "
            f"{min(len(expected), filled):,}; give one prediction for each gold line"
        )
    # Blank lines that end a file may be empty answers or an editor's, so both cases are told.
    if count > filled:
        note(f"both files are blank after line {filled:,}; lines up to {count:,} count as answers")
    for path, lines in (predictions, predicted), (gold, expected):
        if len(lines) > count:
            note(f"{path}: the blank lines after line {count:,} have no partner, and are left out")
    pairs = zip(predicted[:count], expected[:count], strict=True)
    return Score(count, sum(left == right for left, right in pairs))
