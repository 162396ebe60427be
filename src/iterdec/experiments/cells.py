"""A cell: one task, trained with one seed's settings, and scored with one search."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from iterdec.core.errors import InputError, describe
from iterdec.core.plugins import names_code
from iterdec.core.settings import GENERATED, OFFICIAL, Layer, Settings
from iterdec.core.task import Task
from iterdec.files.pairs import layout_of, read_examples
from iterdec.loop.options import Options
from iterdec.tasks import TASKS
from iterdec.tasks.splits import data_for
from iterdec.training.choices import resolve

FILE_SETTINGS = ("valid", "test")
CODE_SETTINGS = ("model", "positions")


class Scoring(BaseModel):
    """What can change without training again. The last five are the flags of `eval`."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    test_data: Literal["generated", "official"] | None = None
    test_sets: tuple[str, ...] = Field(default=(), strict=False)
    """By default, all but the task's harder ones."""
    test_limit: int | None = Field(default=None, ge=1)
    """Score a fixed random sample of this size. A file's first lines may not be typical."""
    beam: int = 1
    length_penalty: float = 0.0
    across_steps: bool = False
    max_steps: int | None = None
    max_length: int | None = None

    def options(self) -> Options:
        return Options(**self.model_dump(exclude={"test_data", "test_sets", "test_limit"}))


@dataclass(frozen=True)
class Definition:
    """All that decides a cell's result. A user's file stands here as its name and a hash."""

    task: str
    settings: Settings
    scoring: Scoring
    trains: bool = True
    """Otherwise the cell only counts the data."""

    @property
    def run_name(self) -> str:
        """The same for all cells that differ only in their scoring."""
        settings = self.settings
        parts = (self.task, str(settings.scheme), settings.model if self.trains else "counts")
        words = "-".join(part.partition("@")[0][:40] for part in parts)
        digest = _digest(self.task + settings.model_dump_json())[:8]
        return f"{re.sub(r'[^A-Za-z0-9_]+', '-', words).strip('-')}-seed{settings.seed}-{digest}"

    @property
    def name(self) -> str:
        return f"{self.run_name}-{_digest(self.scoring.model_dump_json())[:6]}"

    @property
    def reads_official_files(self) -> bool:
        return OFFICIAL in (self.settings.data, self.scoring.test_data)


@dataclass(frozen=True)
class Cell:
    """A definition, with the places of its files on this machine."""

    definition: Definition
    task: str
    settings: Settings
    test_data: str | None

    def with_seed(self, seed: int) -> "Cell":
        old, change = self.definition, {"seed": seed}
        definition = Definition(old.task, old.settings.changed(change), old.scoring, old.trains)
        return Cell(definition, self.task, self.settings.changed(change), self.test_data)

    def check_unchanged(self) -> None:
        """A file may be edited while the cell waits, and its result would then be misfiled."""
        planned = self.definition
        settings = planned.settings.changed(_portable_files(self.settings))
        if (_portable_task(self.task, self.settings), settings) != (planned.task, planned.settings):
            raise InputError("one of its files has changed since the command began")


def make_cell(name: str, layer: Layer, root: Path | None, trains: bool) -> Cell:
    """The cell of a task and an entry's settings. `root` has a folder for each benchmark."""
    choices = dict(layer)
    preset = str(choices.pop("preset", "fast"))
    scoring = check_scoring({key: choices.pop(key) for key in layer if key in Scoring.model_fields})
    task, settings = resolve(name, preset, choices)
    data = _kind_of_data(task, settings.data)
    test_data = None if settings.test else _kind_of_data(task, scoring.test_data)
    definition = Definition(
        task=_portable_task(name, settings),
        settings=settings.changed(_portable_files(settings), {"data": data}),
        scoring=scoring.model_copy(update={"test_data": test_data}),
        trains=trains,
    )
    settings = settings.changed({"data": _located(task, data, root)})
    return Cell(definition, name, settings, _located(task, test_data, root))


def check_scoring(values: Layer) -> Scoring:
    try:
        scoring = Scoring.model_validate(values)
    except ValidationError as error:
        raise InputError(describe(error)) from None
    scoring.options()
    return scoring


def _kind_of_data(task: Task, data: str | None) -> str | None:
    if data_for(task, data):
        return OFFICIAL
    return GENERATED if callable(task.train) else None


def _located(task: Task, data: str | None, root: Path | None) -> str | None:
    if data == OFFICIAL and root is not None and task.official is not None:
        return str(root.absolute() / task.official.release.name)
    return data


def _portable_task(name: str, settings: Settings) -> str:
    return name if name in TASKS else _portable(name, settings)


def _portable_files(settings: Settings) -> dict[str, str]:
    return {
        key: _portable(text, settings)
        for key in (*FILE_SETTINGS, *CODE_SETTINGS)
        if (text := getattr(settings, key)) and (key in FILE_SETTINGS or names_code(text))
    }


def _portable(text: str, settings: Settings) -> str:
    """A data file or `file.py:name`, without its folder and with a hash of what it holds."""
    if not names_code(text):
        content: object = read_examples(Path(text), layout_of(settings))
    elif (path := Path(text.rpartition(":")[0])).is_file():
        content = path.read_bytes().splitlines()
    else:
        raise InputError(f"{text}: no such file; check the path, and write it as file.py:name")
    return f"{Path(text).name}@{_digest(repr(content))[:12]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
