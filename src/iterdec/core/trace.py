"""What a model did with one source."""

import math
from dataclasses import dataclass
from typing import Literal

from iterdec.core.steps import Tokens

Status = Literal["halted", "did_not_halt", "cycle", "truncated", "empty", "unsure"]


@dataclass(frozen=True, slots=True)
class TraceStep:
    """One step that a model took. `score` is the log-probability that it gave its output."""

    input: Tokens
    output: Tokens
    score: float


@dataclass(frozen=True, slots=True)
class Trace:
    """The steps that a model took on one source, and how they ended.

    Only a trace that halted has an answer. An empty source takes no step, and has the status
    "empty".
    """

    source: Tokens
    steps: tuple[TraceStep, ...]
    answer: Tokens
    status: Status

    @property
    def score(self) -> float:
        """The log-probability of all the steps together."""
        return sum((step.score for step in self.steps), 0.0)

    @property
    def confidence(self) -> float:
        """The model's probability for the steps that led to the answer; 0 if none did."""
        return min(math.exp(self.score), 1.0) if self.status in ("halted", "unsure") else 0.0
