"""What a run's files hold. A change here that old runs do not fit needs a new `FORMAT`."""

from dataclasses import dataclass

from torch import Tensor

from iterdec.settings import Settings
from iterdec.steps import Feedback

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    version: str
    task: str
    settings: Settings
    feedback: Feedback
    """Kept here so that prediction needs nothing from the task."""
    vocabulary_sha256: str
    examples: int
    steps: int
    hardware: str
    updates: int = 0
    seconds: float = 0
    finished: bool = False


@dataclass(frozen=True)
class Metrics:
    """One validation. Losses are negative log-likelihoods of a step."""

    update: int
    seconds: float
    train_loss: float
    valid_loss: float
    valid_exact_match: float

    def beats(self, other: "Metrics | None") -> bool:
        if other is None or self.valid_exact_match != other.valid_exact_match:
            return other is None or self.valid_exact_match > other.valid_exact_match
        return self.valid_loss < other.valid_loss


@dataclass
class Position:
    """How far training had come at a checkpoint. All randomness follows from `updates`."""

    updates: int = 0
    seconds: float = 0
    decaying: bool = False
    """Whether the learning rate has begun to fall."""
    loss_sum: float = 0
    loss_count: int = 0
    """The training loss since the last validation is `loss_sum / loss_count`."""
    metrics: Metrics | None = None
    """The validation of these very weights, if they had one."""


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    weights: dict[str, Tensor]
    optimiser: dict[str, Tensor]
