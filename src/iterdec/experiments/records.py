"""A measured cell as a JSON file. It names no path, and needs neither its run nor torch.

A field that may be None is so where the figure was not recorded.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from iterdec.core.errors import InputError, describe
from iterdec.evaluation.confidence import Confidence
from iterdec.experiments.definition import Definition
from iterdec.files.atomic import replacing
from iterdec.runs.files import adapter


@dataclass(frozen=True)
class Counts:
    """The size of the data, before any sample is taken of a test set."""

    examples: int
    steps: int | None
    vocabulary: int | None
    tests: dict[str, int]
    augmented: int | None = 0
    """How many of the examples the task's augmentation added."""


@dataclass(frozen=True)
class Training:
    steps_sha256: str | None
    updates: int
    checkpoint_update: int
    seconds: float
    hardware: str
    version: str
    wall_seconds: float | None = None
    """Of the whole of training, with reading the data and making the steps."""
    peak_mb: int | None = None
    """Of the cell's process, in training and scoring."""
    fitted: dict[str, Any] = field(default_factory=dict)
    """The settings that the run chose from its data, in place of the definition's."""


@dataclass(frozen=True)
class Group:
    examples: int
    correct: int
    steps_tried: int
    """The steps of all traces, each up to and including its first wrong one."""


@dataclass(frozen=True)
class Mistake:
    source: str
    gold: str
    answer: str
    status: str
    step: int | None
    """The first wrong step's number, which the next two describe."""
    step_gold: str
    step_output: str


@dataclass(frozen=True)
class Outcome:
    examples: int
    correct: int
    did_not_halt: int
    cycle: int
    truncated: int
    overlap: int
    seconds: float
    by_steps: dict[int, Group] = field(default_factory=dict)
    """By gold steps in the task's default scheme, so that all schemes are grouped alike."""
    mistakes: list[Mistake] = field(default_factory=list)
    by_case: dict[str, tuple[int, int]] = field(default_factory=dict)
    """How many are right, and of how many."""
    confidence: Confidence | None = None
    any_answer: tuple[int, int] | None = None
    """The same for sources, where some have several right answers."""

    @property
    def percent(self) -> float:
        return 100 * self.correct / self.examples


@dataclass(frozen=True)
class Record:
    definition: Definition
    version: str
    counts: Counts
    training: Training | None = None
    train: Outcome | None = None
    """On a sample of the training examples."""
    tests: dict[str, Outcome] = field(default_factory=dict)

    @property
    def is_capped(self) -> bool:
        """Whether it was to train until it stopped gaining, and ran out of time first."""
        settings, spent = self.definition.settings, self.training.seconds if self.training else 0
        return bool(settings.patience and settings.seconds and spent >= settings.seconds)


Records = dict[Definition, Record]
"""By today's definition. A record's own has the settings that it was measured with."""


def write_record(out: Path, record: Record) -> None:
    with replacing(out / "cells" / f"{record.definition.name}.json") as (file,):
        file.write(adapter(Record).dump_json(record, indent=1, exclude_unset=True) + b"\n")


def read_records(out: Path, wanted: Iterable[Definition]) -> Records:
    """For each, a record with the same settings, or else one of the same choices."""
    stored = [_read(path) for path in sorted((out / "cells").glob("*.json"))]
    by_name = {record.definition.name: record for record in stored}
    records = {}
    for today in wanted:
        same = (record for record in stored if record.definition.amounts_to(today))
        if record := next(same, by_name.get(today.name)):
            records[today] = record
    return records


def _read(path: Path) -> Record:
    try:
        return adapter(Record).validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path}: not a measured cell ({describe(error)}); remove it to measure it anew"
        ) from None
