"""All that the loop asks of a model."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from iterdec.core.steps import Tokens
from iterdec.core.trace import TraceStep
from iterdec.loop.options import Search


class StepRequest(NamedTuple):
    """A step to search for. Outputs that rank below `floor` are of no use."""

    input: Tokens
    max_length: int
    floor: float = -math.inf


class Proposal(NamedTuple):
    """A step that search offers. `rank` is its score after any length penalty."""

    step: TraceStep
    complete: bool
    rank: float


class StepModel(Protocol):
    """Takes a batch of step inputs, as text, and returns scored outputs."""

    def propose(self, requests: Sequence[StepRequest], search: Search) -> list[list[Proposal]]:
        """For each request, up to `search.traces` steps, best first."""
