"""What a run's files hold. A change that an earlier version cannot read needs a new `FORMAT`."""

import hashlib
import math
from dataclasses import dataclass, field
from random import Random
from typing import Annotated, Any

from pydantic import Field

from iterdec.core.alphabet import Alphabet
from iterdec.core.settings import Origin, Settings
from iterdec.core.steps import Example, Feedback, Tokens
from iterdec.core.task import Discovered, TaskKind

FORMAT = 3
"""Each format adds fields whose defaults suit older runs, except `nested_tags` of format 3."""


@dataclass(frozen=True)
class TrainingData:
    name: str
    examples: int
    steps: int
    source_lengths: tuple[int, int]
    step_counts: tuple[int, int]
    """The least and the most in an example, like `source_lengths`."""
    steps_sha256: str
    validation_sha256: str
    vocabulary_sha256: str
    augmented: int = 0
    """How many of the examples the task's augmentation added."""
    shared: int = 0
    """How many rows have a source that the user's validation or test examples have too."""


@dataclass(frozen=True)
class KeptExamples:
    """A user's examples, for a later run to go on from."""

    train: list[Example]
    valid: list[Example]
    added: list[Tokens] = field(default_factory=list)
    """The sources that were given to a trained model as new or corrected."""


@dataclass(frozen=True)
class SavedChoices:
    """What `train` was asked for, kept while it chooses and there is no manifest."""

    preset: str
    choices: dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """How a candidate did on held-out rows, when it was last judged."""

    flags: str
    updates: int
    right: int
    rows: int
    loss: float | None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    version: str
    task: str
    task_kind: TaskKind
    settings: Settings
    origins: dict[str, Origin] = field(default_factory=dict)
    """Where each setting came from that was not left at its default."""
    flags: str = ""
    """Those that repeat what was chosen for a user's pairs, with no trials."""
    trials: list[Trial] = field(default_factory=list)
    feedback: Feedback | None
    """So that prediction needs no task. None for a rule with code: a user's, or a reformatting."""
    data: TrainingData
    hardware: str
    updates: int = 0
    seconds: float = 0
    seconds_asked: float | None = None
    """The budget that was given, where the settings have what was left of it after the trials."""
    finished: bool = False
    inputs: tuple[str, ...] = ()
    """The absolute paths of the files and folders that the run was made from."""
    discovered: Discovered | None = None
    alphabet: Alphabet | None = None
    """Of a user's rows. In format 2, it is found from the kept examples."""
    parts: Annotated[str, Field(pattern="^models-[0-9a-f]{8}$")] | None = None
    """The folder with the run's further models. Its name is new for each run that is begun."""
    folds: int = 1
    """How many models share out the rows to be scored on, if it needs any."""
    member: int = 0
    """Which of an ensemble's models this is. They share their data, and no other random draws."""

    @property
    def seeded(self) -> Settings:
        """The settings, with the seed of this model's weights and batches."""
        seed = Random(f"member {self.member} {self.settings.seed}").getrandbits(63)
        return self.settings.changed({"seed": seed}) if self.member else self.settings

    @property
    def recipe(self) -> str:
        """The same for two trainings that take the same updates, so that either serves for both."""
        settings = self.settings.model_dump_json(exclude={"seconds", "ensemble", "tensorboard"})
        return hashlib.sha256(f"{self.data} {settings} {self.member}".encode()).hexdigest()[:16]

    def is_extended_by(self, settings: Settings) -> bool:
        """Whether these settings let it train for longer than its own do."""
        spent, before = (one.spent(self.updates, self.seconds) for one in (settings, self.settings))
        raised = (settings.patience or math.inf) > (self.settings.patience or math.inf)
        lifted = raised and (self.finished or settings.cooldown > 0)
        return spent < 1 and (spent < before or lifted)

    @property
    def needs_folds(self) -> bool:
        """Whether it trains on every row, so that other models must score or calibrate it."""
        settings = self.settings
        is_scored = settings.test and (settings.valid or self.folds == 1)
        return settings.hold_out == "none" and not (is_scored or settings.start_from)

    @property
    def total_seconds(self) -> float:
        """Of training, and of finding the steps."""
        return self.seconds + (self.discovered.seconds if self.discovered else 0)

    @property
    def keeps_tests(self) -> bool:
        """Whether the test examples are a user's, which may change, and so are kept in the run."""
        is_users = self.task_kind != "built-in" or self.settings.test is not None
        return is_users and (self.settings.hold_out != "none" or self.settings.test is not None)


@dataclass(frozen=True)
class Metrics:
    """One validation. Losses are negative log-likelihoods of a step."""

    update: int
    seconds: float
    train_loss: float
    valid_loss: float
    valid_exact_match: float


@dataclass
class Progress:
    """How far training had come at a checkpoint. All randomness follows from `updates`."""

    updates: int = 0
    seconds: float = 0
    stalled: int | None = None
    """The update at which patience ran out, once a cooldown has followed it."""
    decaying: bool = False
    """Whether the learning rate has begun to fall."""
    loss_sum: float = 0
    loss_count: int = 0
    """The training loss since the last validation is `loss_sum / loss_count`."""
    metrics: Metrics | None = None
    """The validation of these very weights, if they had one."""
