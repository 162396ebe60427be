"""How well a trace's confidence tells right answers from wrong ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

THRESHOLDS = (0.5, 0.9, 0.99, 0.999)


@dataclass(frozen=True)
class Kept:
    """The answers with at least this confidence."""

    threshold: float
    examples: int
    correct: int


@dataclass(frozen=True)
class Confidence:
    """Of the traces that halted. The others are known to be wrong, and would flatter it."""

    auroc: float | None
    """How often a right answer is surer than a wrong one. None unless there are both."""
    thresholds: list[Kept]


def judge_confidence(right: Sequence[float], wrong: Sequence[float]) -> Confidence:
    """From the confidences of the right answers and of the wrong ones."""

    def kept(threshold: float) -> Kept:
        good, bad = (sum(value >= threshold for value in side) for side in (right, wrong))
        return Kept(threshold, good + bad, good)

    return Confidence(auroc(right, wrong), list(map(kept, THRESHOLDS)))


def auroc(right: Sequence[float], wrong: Sequence[float]) -> float | None:
    """The area under the ROC curve. A tie counts half."""
    if not right or not wrong:
        return None
    ranked = sorted(wrong)
    doubled = sum(bisect_left(ranked, value) + bisect_right(ranked, value) for value in right)
    return doubled / (2 * len(right) * len(wrong))
