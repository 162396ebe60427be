"""Exact match. It compares text, never ids, so two unknown words are not equal."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import floor, sqrt
from pathlib import Path
from statistics import NormalDist
from typing import TypeVar

from boltons.iterutils import bucketize

from iterdec.core.errors import InputError
from iterdec.core.steps import Example, Unit, composed
from iterdec.core.trace import Trace
from iterdec.files.text import filled_length, read_lines

Key = TypeVar("Key", int, str)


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


def is_right(trace: Trace, example: Example) -> bool:
    return trace.status == "halted" and trace.answer == example.answer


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
    # Blank lines that end a file are empty answers only while the other file has text.
    count = max(filled_length(predicted), filled_length(expected))
    if not filled_length(expected):
        raise InputError(f"{gold}: no answers; put one on each line")
    if min(len(predicted), len(expected)) < count:
        raise InputError(
            f"{predictions} has {min(len(predicted), count):,} lines but {gold} has "
            f"{min(len(expected), count):,}; give one prediction for each gold line"
        )
    pairs = zip(predicted[:count], expected[:count], strict=True)
    return Score(count, sum(left == right for left, right in pairs))
