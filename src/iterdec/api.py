"""`train` and `load`, and the `Run` that both give."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, cast

from iterdec.core.errors import InputError
from iterdec.core.notation import listed
from iterdec.core.notes import notes_to
from iterdec.core.plugins import file_of
from iterdec.core.settings import (
    GENERATED,
    IN_PYTHON,
    OFFICIAL,
    PATHS,
    Columns,
    Settings,
    as_columns,
    merged,
)
from iterdec.core.steps import Tokens
from iterdec.core.terminal import console
from iterdec.core.trace import Trace
from iterdec.evaluation.evaluate import Evaluation
from iterdec.files.config import read_config
from iterdec.files.memory import Rows, is_rows, listed_sources
from iterdec.files.pairs import layout_of
from iterdec.files.text import reading_pipes_once
from iterdec.loop.answers import Answer
from iterdec.loop.options import Options
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import SavedChoices
from iterdec.runs.tasks import Selection
from iterdec.tasks import TaskLike, WithRows
from iterdec.trained import Trained
from iterdec.training import stages
from iterdec.training.fit import Context
from iterdec.training.presets import find_preset
from iterdec.training.processes import ProcessGroup

AnyPath = str | os.PathLike[str]
Sources = Iterable[str] | Rows
"""Texts, or rows that hold the columns that the run was trained on."""


class Run:
    """A trained model. Get one from `train` or `load`.

    Every method that decodes takes the options `max_steps`, `max_length`, `beam`,
    `length_penalty` and `across_steps`, like the flags of those names.
    """

    def __init__(self, trained: Trained) -> None:
        self._trained = trained

    def __repr__(self) -> str:
        return f"<Run of {self._trained.manifest.task} in {self.path}>"

    @property
    def path(self) -> Path:
        return self._trained.folder.path

    @property
    def settings(self) -> Settings:
        """What it was trained with, as attributes named like the flags."""
        return self._trained.settings

    def predict(self, sources: Sources, **options: Any) -> list[str]:
        """One answer for each source; empty if the source is, or if the model did not halt.

        A source that is in the training file gets that file's answer, here and in what follows.
        """
        found = self._decode([*self._tokenised(sources)], 1, options)
        return [self.settings.notation.spell_answer(traces[0].answer) for traces in found]

    def results(self, sources: Sources, **options: Any) -> Iterator[Answer]:
        """Each source's answer with its status and figures. Sources are read as they are needed."""
        found = self._decode(self._tokenised(sources), 1, options)
        return (self._trained.describe(traces[0]) for traces in found)

    def trace(self, source: str, **options: Any) -> Trace:
        """The steps that the model takes on one source, their scores, and how they end."""
        [traces] = self._decode([self.settings.notation.read_source(source)], 1, options)
        return traces[0].reported()

    def nbest(self, sources: Sources, count: int = 1, **options: Any) -> list[list[Trace]]:
        """For each source, from 1 to `count` traces with different answers, best first."""
        found = self._decode([*self._tokenised(sources)], count, options)
        return [[one.reported() for one in traces] for traces in found]

    def evaluate(
        self,
        test: AnyPath | Rows | None = None,
        *,
        data: AnyPath | None = None,
        test_sets: Iterable[str] = (),
        limit: int | None = None,
        source_column: str | Sequence[str] | None = None,
        feature_column: str | Sequence[str] | None = None,
        target_column: str | None = None,
        quiet: bool = False,
        **options: Any,
    ) -> Evaluation:
        """Score the model on the file or the rows `test`, or else on its task's test sets.

        A built-in task's come from `data`: "generated", "official", or a folder of the official
        files. `test_sets` names some to score, and may name the task's harder ones, which are
        otherwise left out. `limit` keeps only the first examples of each set. `quiet` prints no
        notes on how the file was read.
        """
        checked, names = Options.from_keywords(options), listed(test_sets)
        rows = test if is_rows(test) else None
        paths = data, (test if rows is None else IN_PYTHON)
        if not all(isinstance(path, str | os.PathLike | None) for path in paths):
            raise InputError("expected a path, or for test examples a list or a data frame")
        data, test = (None if path is None else os.fspath(cast(AnyPath, path)) for path in paths)
        sources, features = (
            listed(cast(Columns, as_columns(one))) if one else ()
            for one in (source_column, feature_column)
        )
        selection = Selection(data, test, names, sources, features, target_column, limit)
        with notes_to(console(stderr=True, quiet=quiet)), reading_pipes_once():
            trained, selected = self._trained.tested(selection, rows)
            return self._trained.advised(trained.evaluate(selected, checked))

    def _decode(
        self, sources: Iterable[Tokens], count: int, options: dict[str, Any]
    ) -> Iterator[list[Trace]]:
        return self._trained.nbest(sources, Options.from_keywords(options), count)

    def _tokenised(self, sources: Sources) -> Iterator[Tokens]:
        return listed_sources(sources, layout_of(self.settings))


def train(
    task: TaskLike,
    out: AnyPath,
    *,
    preset: str = "fast",
    config: AnyPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: object,
) -> Run:
    """Train a model into the folder `out`, and return it at its best checkpoint.

    `task` is a built-in task's name, a data file, a list of `(source, target)` pairs or of
    dictionaries, a data frame, `file.py:name`, or a result of `make_task`.
    `settings` are the flags of `iterdec train`, such as `seed=1` or `scheme="direct"`. They
    override the TOML file `config`, which overrides the preset and the task's defaults. With
    `resume`, the run's saved settings take the place of those two. Under `torchrun`, every
    process makes the same call, and they share each batch.
    """
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it; pass only one")
    find_preset(preset)  # A resumed run has no use for it, but a wrong name is still a mistake.
    folder, group = RunFolder(Path(out)), ProcessGroup.join()
    log = console(stderr=True, quiet=quiet or not group.leads)
    given = {name: value for name, value in settings.items() if value is not None}
    choices = merged(read_config(Path(config)) if config is not None else {}, given)
    code = UserCode.among(choices)
    held = {name: rows for name in ("valid", "test") if is_rows(rows := choices.get(name))}
    choices |= dict.fromkeys(held, IN_PYTHON)
    choices = {name: _as_setting(value) for name, value in choices.items()}
    inputs = _paths_among(task, config, *map(choices.get, (*PATHS, "model", "positions")))
    choices |= {name: _absolute(name, choices[name]) for name in PATHS if name in choices}
    named = WithRows(task, held) if held else task
    with notes_to(log), reading_pipes_once():
        asked, context = SavedChoices(preset, choices), Context(code, log, group)
        stages.train(named, asked, folder, context, inputs, resume=resume, overwrite=overwrite)
    manifest = folder.read_manifest()
    needed, used = task if manifest.task_kind == "python" else None, manifest.settings
    return Run(Trained(folder.path, needed, code, device=used.device, threads=used.threads))


def load(
    path: AnyPath,
    *,
    task: TaskLike | None = None,
    model: str | Callable[..., object] | None = None,
    positions: str | Callable[..., object] | None = None,
    checkpoint: Literal["best", "last"] = "best",
    device: str = "auto",
    threads: int = 1,
) -> Run:
    """Open a run folder. Nothing that the folder names is run as code.

    So a run that needs your own `task`, `model` or `positions` must be given it again.
    """
    code = UserCode.among({"model": model, "positions": positions})
    return Run(Trained(Path(path), task, code, checkpoint, device, threads))


def _absolute(name: str, value: object) -> object:
    """So that the run can be resumed from any working folder."""
    is_path = value != IN_PYTHON and not (name == "data" and value in (GENERATED, OFFICIAL))
    return str(Path(value).absolute()) if value and is_path and isinstance(value, str) else value


def _paths_among(*names: object) -> tuple[str, ...]:
    """The absolute paths of those that name a file, a folder, or code in a file."""
    texts = (os.fspath(name) for name in names if isinstance(name, str | os.PathLike))
    return tuple(str(path.absolute()) for path in map(file_of, texts) if os.path.lexists(path))


def _as_setting(value: object) -> object:
    if isinstance(value, Run):
        return os.fspath(value.path)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        return f"{value.__module__}.py:{getattr(value, '__name__', 'name')}"
    return value
