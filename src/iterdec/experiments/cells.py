"""A cell: one task, trained with one seed's settings, and scored with one search."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from iterdec.core.errors import InputError
from iterdec.core.plugins import file_of, names_code
from iterdec.core.settings import GENERATED, OFFICIAL, Overrides, Settings
from iterdec.core.steps import Feedback
from iterdec.core.task import Task
from iterdec.experiments.definition import Definition, Scoring, digest
from iterdec.files.pairs import files_read, layout_of, read_examples
from iterdec.tasks import TASKS
from iterdec.tasks.files import file_schemes
from iterdec.tasks.splits import data_for
from iterdec.training.plan import resolve

FILE_SETTINGS = ("valid", "test")
CODE_SETTINGS = ("model", "positions")
ALWAYS_CHOSEN = ("scheme", "model", "data", "seed")
SCORING = tuple(one.name for one in fields(Scoring))


@dataclass(frozen=True)
class MadeFile:
    """A data file that is written only when a cell is measured, so that tables need no data."""

    name: str
    """All that a cell knows of it, so a change of content needs a new name."""
    write: Callable[[Path, int, Path | None], object]
    """Takes the path, the cell's seed, and the folder given as --data."""
    official: bool = False
    """Whether it is made from official files."""


@dataclass(frozen=True)
class Cell:
    """A definition, with the places of its files on this machine."""

    definition: Definition
    task: str
    settings: Settings
    test_data: str | None
    test_file: str | None
    made: Mapping[str, MadeFile]
    """By their use: `task`, `test_file` or a setting. Each is only a name until it is placed."""

    @property
    def reads_official_files(self) -> bool:
        stored = self.definition.settings.data, self.definition.scoring.test_data
        return OFFICIAL in stored or any(one.official for one in self.made.values())

    @property
    def inputs(self) -> list[Path]:
        """The user's files that it is measured from."""
        named = (getattr(self.settings, key) for key in (*FILE_SETTINGS, *CODE_SETTINGS))
        texts = (one for one in (self.task, self.test_file, *named) if one)
        return [file for text in texts for file in files_read(file_of(text))]

    def with_seed(self, seed: int) -> "Cell":
        change = {"seed": seed}
        definition = replace(self.definition, settings=self.definition.settings.changed(change))
        return replace(self, definition=definition, settings=self.settings.changed(change))

    def placed(self, write: Callable[[MadeFile, int], str]) -> "Cell":
        """With a path for each made file. `write` takes the seed too, and gives the path."""
        paths = {use: write(file, self.settings.seed) for use, file in self.made.items()}
        task, test_file = paths.pop("task", self.task), paths.pop("test_file", None)
        return replace(self, task=task, test_file=test_file, settings=self.settings.changed(paths))

    def check_unchanged(self) -> None:
        """A file may be edited while the cell waits, and its result would then be misfiled."""
        planned = self.definition
        task = _portable(self.task, self.settings) if "@" in planned.task else planned.task
        settings = planned.settings.changed(_portable_files(self.settings, self.made))
        if (task, settings) != (planned.task, planned.settings):
            raise InputError("one of its files has changed since the command began")


def make_cell(
    named: str | MadeFile,
    layer: Overrides,
    root: Path | None,
    trains: bool,
    test_file: MadeFile | None = None,
) -> Cell:
    """The cell of a task and an entry's settings. `root` has a folder for each benchmark."""
    choices = {name: value for name, value in layer.items() if name not in ("preset", *SCORING)}
    uses = {**choices, "task": named, "test_file": test_file}
    made = {use: file for use, file in uses.items() if isinstance(file, MadeFile)}
    choices |= {name: file.name for name, file in made.items() if name in choices}
    preset, scoring = str(layer.get("preset", "fast")), scoring_in(layer)
    chosen = {*choices, *ALWAYS_CHOSEN}
    if isinstance(named, MadeFile):
        name = named = named.name
        # A file's task needs no examples for its settings to be found.
        unread = Task(name, "", file_schemes(Feedback()), train=[], kind="file")
        task, settings = resolve(unread, preset, choices)
        if "scheme" not in choices:  # As in a plain `train FILE`.
            chosen, settings = {*choices, "data", "seed"}, settings.changed({"scheme": None})
    else:
        task, settings = resolve(named, preset, choices)
        name = named if named in TASKS else _portable(named, settings)
    data = _kind_of_data(task, settings.data)
    test_data = None if settings.test or test_file else _kind_of_data(task, scoring.test_data)
    definition = Definition(
        task=name,
        settings=settings.changed(_portable_files(settings, made), {"data": data}),
        scoring=scoring_in({**layer, "test_data": test_data}),
        trains=trains,
        test_file=test_file.name if test_file else None,
        preset=preset,
        chosen=tuple(sorted(chosen)),
    )
    settings = settings.changed({"data": located(task, data, root)})
    test_data = located(task, test_data, root)
    return Cell(definition, named, settings, test_data, definition.test_file, made)


def scoring_in(layer: Overrides) -> Scoring:
    values: dict[str, Any] = {name: layer[name] for name in SCORING if name in layer}
    return Scoring(**values)


def located(task: Task, data: str | None, root: Path | None) -> str | None:
    if data == OFFICIAL and root is not None and task.official is not None:
        return str(root.absolute() / task.official.release.name)
    return data


def _kind_of_data(task: Task, data: str | None) -> str | None:
    if data_for(task, data):
        return OFFICIAL
    return GENERATED if callable(task.train) else None


def _portable_files(settings: Settings, made: Container[str]) -> dict[str, str]:
    return {
        key: _portable(text, settings)
        for key in (*FILE_SETTINGS, *CODE_SETTINGS)
        if key not in made
        and (text := getattr(settings, key))
        and (key in FILE_SETTINGS or names_code(text))
    }


def _portable(text: str, settings: Settings) -> str:
    """A data file or `file.py:name`, without its folder and with a hash of what it holds."""
    if not names_code(text):
        # Spelt out, since `repr` would rename every cell when an example gains a field.
        content = ", ".join(
            f"Example(source={one.source}, answer={one.answer}, outputs={one.outputs}, case='')"
            for one in read_examples(Path(text), layout_of(settings))
        )
    elif (path := Path(text.rpartition(":")[0])).is_file():
        content = ", ".join(map(repr, path.read_bytes().splitlines()))
    else:
        raise InputError(f"{text}: no such file; check the path, and write it as file.py:name")
    return f"{Path(text).name}@{digest(f'[{content}]')[:12]}"
