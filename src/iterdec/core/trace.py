"""What a model did with one source."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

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

    Only a trace that halted has an answer, which is a guess if its status is "unsure". An empty
    source takes no step, and has the status "empty".
    """

    source: Tokens
    steps: tuple[TraceStep, ...]
    answer: Tokens
    status: Status
    unseen_tags: Tokens = ()
    """Those of the source that training never had."""
    share: float = 0.0
    """Of the training file's rows with this source, those that give this answer."""

    @property
    def known(self) -> bool:
        """Whether the answer is the training file's, whatever the network's is."""
        return self.share > 0

    @property
    def score(self) -> float:
        """The log-probability of all the steps together."""
        return sum((step.score for step in self.steps), 0.0)

    @property
    def confidence(self) -> float:
        """The model's probability for the steps that led to the answer; 0 if it has no basis.

        For a known answer, its `share`.
        """
        if self.known:
            return self.share
        return min(math.exp(self.score), 1.0) if self.has_basis else 0.0

    @property
    def has_basis(self) -> bool:
        """Whether there is an answer, to a source whose tags the model knows."""
        return self.status in ("halted", "unsure") and not self.unseen_tags

    def reported(self) -> Self:
        """With the status that a user is told."""
        is_guess = self.status == "halted" and self.unseen_tags
        return replace(self, status="unsure") if is_guess else self
