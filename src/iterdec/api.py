"""`train` and `load`, and the `Run` that both give."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, cast

from iterdec.core.alphabet import Alphabet, alphabet_of, needs_rows
from iterdec.core.errors import InputError, unknown_name
from iterdec.core.notation import listed
from iterdec.core.notes import note, notes_to
from iterdec.core.plugins import file_of, names_code
from iterdec.core.settings import IN_PYTHON, Columns, Layer, Settings, as_columns, merged
from iterdec.core.steps import Tokens, between_steps
from iterdec.core.task import DISCOVERED
from iterdec.core.terminal import console, progress
from iterdec.core.trace import Trace
from iterdec.discovery.launch import find_steps_and_begin, suggestion, traces_of
from iterdec.evaluation.evaluate import Evaluation, Origin, Subject, evaluate
from iterdec.files.atomic import as_private_as
from iterdec.files.config import read_config
from iterdec.files.memory import Rows, is_rows, listed_sources
from iterdec.files.pairs import files_read, layout_of
from iterdec.loop.answers import Answer, Trust, as_answer
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.loop.tags import TagWatch, about_tag, unseen_tags
from iterdec.loop.threads import check_threads
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.search.ensemble import together
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import VOCABULARY, RunFolder
from iterdec.runs.records import Manifest, Request
from iterdec.runs.tasks import RunTask, Selected, Selection
from iterdec.tasks import TaskLike, WithRows
from iterdec.tasks.presets import find_preset
from iterdec.training import start
from iterdec.training.checkpoints import load_members, load_network
from iterdec.training.choices import resolve
from iterdec.training.going_on import going_on
from iterdec.training.processes import ProcessGroup
from iterdec.training.resume import resume as resume_run
from iterdec.training.stages import Workplace

AnyPath = str | os.PathLike[str]
Sources = Iterable[str] | Rows
"""Texts, or rows that hold the columns that the run was trained on."""


class Run:
    """A trained model. Get one from `train` or `load`.

    Every method that decodes takes the options `max_steps`, `max_length`, `beam`,
    `length_penalty` and `across_steps`, like the flags of those names. Names with an underscore
    serve the rest of this package, and are no promise to users.
    """

    def __init__(
        self,
        path: AnyPath,
        task: TaskLike | None,
        code: UserCode,
        checkpoint: Literal["best", "last"] = "best",
        device: str = "auto",
        threads: int = 1,
        alphabet: Alphabet | None = None,
    ) -> None:
        if checkpoint not in ("best", "last"):
            raise unknown_name("checkpoint", checkpoint, ["best", "last"])
        check_threads(threads)
        self._folder = folder = RunFolder(Path(path))
        self._checkpoint, self._device = checkpoint, find_device(device, may_share=True)
        self._manifest = manifest = folder.read_manifest()
        if manifest.updates == 0 and not folder.has_checkpoint(checkpoint):
            raise InputError(
                f"{folder.path}: has no checkpoint yet; wait, or continue it with train --resume"
            )
        self._task = RunTask(folder, manifest, task)
        alphabet = manifest.alphabet or alphabet or _alphabet(folder, manifest)
        self._reopen = partial(
            Run,
            task=task,
            code=code,
            checkpoint=checkpoint,
            device=device,
            threads=threads,
            alphabet=alphabet,
        )
        # Each thread takes its own sources, unless a user's code would have to bear that.
        is_ours = not any(map(names_code, (self.settings.model, self.settings.positions)))
        apart = self._device.type == "cpu" and is_ours and between_steps(self._task.feedback)
        shares, self._threads = threads if apart else 1, threads
        loading = checkpoint, code, self._device, threads // shares
        own, position = load_network(folder, *loading)
        members = [
            replace(one, alphabet=alphabet) for one in (own, *load_members(folder, *loading))
        ]
        self._model, self._update = members[0], position.updates
        self._tags = TagWatch(own.vocabulary)
        if len(members) < manifest.settings.ensemble:
            warnings.warn(
                f"{folder.path}: has {len(members)} of its {manifest.settings.ensemble} models; "
                "train --resume trains the others",
                stacklevel=3,
            )
        notation = manifest.settings.notation
        self._predictor = Predictor(together(members), self._task.feedback, notation, shares)

    def __repr__(self) -> str:
        return f"<Run of {self._manifest.task} in {self.path}>"

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def settings(self) -> Settings:
        """What it was trained with, as attributes named like the flags."""
        return self._manifest.settings

    def predict(self, sources: Sources, **options: Any) -> list[str]:
        """One answer for each source; empty if the source is, or if the model did not halt."""
        found = self._decode([*self._tokenised(sources)], 1, options)
        return [self.settings.notation.spell_answer(traces[0].answer) for traces in found]

    def results(self, sources: Sources, **options: Any) -> Iterator[Answer]:
        """Each source's answer with its status and figures. Sources are read as they are needed."""
        found = self._decode(self._tokenised(sources), 1, options)
        return (self._answer(traces[0]) for traces in found)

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
        checked = Options.from_keywords(options)
        names = (test_sets,) if isinstance(test_sets, str) else tuple(test_sets)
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
        with notes_to(console(stderr=True, quiet=quiet)):
            run, selected = self._tested(selection, rows)
            return run._evaluate(selected, checked)

    def _tested(self, selection: Selection, rows: Rows | None = None) -> tuple["Run", Selected]:
        """The examples to score on, and the run to score: the trial, if this one has seen them."""
        if selection.test or selection.data or not self._manifest.has_trial:
            return self, self._task.select(selection, rows)
        if not (trial := self._folder.trial(self._manifest)).holds_run():
            raise InputError(f"{self.path}: has no test score yet; continue it with train --resume")
        run = self._reopen(trial.path)
        selected = run._task.select(selection)
        data = f"{selected.data} in a first training (the final model trained on every row)"
        return run, replace(selected, data=data)

    @cached_property
    def _subject(self) -> Subject:
        trained_on = set(self._folder.read_fingerprints())
        return Subject(self._predictor, self._task.scheme, self._model.vocabulary, trained_on)

    def _evaluate(self, selected: Selected, options: Options) -> Evaluation:
        manifest, settings = self._manifest, self.settings
        origin = Origin(
            task=manifest.task,
            scheme=str(settings.scheme),
            model=settings.model,
            training_data=manifest.data.name,
            training_examples=manifest.data.examples,
            augmented_examples=manifest.data.augmented,
            seed=settings.seed,
            updates=manifest.updates,
            seconds=manifest.total_seconds,
            finished=self._folder.is_finished(manifest),
            hardware=manifest.hardware,
            version=manifest.version,
            checkpoint=self._checkpoint,
            checkpoint_update=self._update,
            test_data=selected.data,
            test_limit=selected.limit,
            search=options.search,
            test_hardware=describe_hardware(self._device, self._threads),
            ensemble=settings.ensemble,
        )
        if settings.feature_column:
            sources = (one.source for examples in selected.tests.values() for one in examples)
            for tag in (tag for one in sources for tag in unseen_tags(one, self._model.vocabulary)):
                note(about_tag(tag))
        return Evaluation(evaluate(self._subject, selected.tests, options), origin)

    def _decode(
        self, sources: Iterable[Tokens], count: int, options: dict[str, Any]
    ) -> Iterator[list[Trace]]:
        return self._nbest(sources, Options.from_keywords(options), count)

    def _nbest(
        self, sources: Iterable[Tokens], options: Options, count: int
    ) -> Iterator[list[Trace]]:
        found = self._predictor.nbest(sources, options, count)
        return ([*map(self._tags.marked, traces)] for traces in found)

    @cached_property
    def _trust(self) -> Trust | None:
        return self._folder.read_trust()

    def _answer(self, trace: Trace) -> Answer:
        return as_answer(trace, self._predictor.notation, self._trust)

    def _tokenised(self, sources: Sources) -> Iterator[Tokens]:
        return listed_sources(sources, layout_of(self.settings))


def _alphabet(folder: RunFolder, manifest: Manifest) -> Alphabet | None:
    """For a run that does not record it."""
    if manifest.task_kind != "file":
        return None
    kept = folder.read_examples() if needs_rows(manifest.settings.notation) else None
    return alphabet_of(kept.train if kept else [], manifest.settings)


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
    inputs = _paths_among(task, config, *map(choices.get, (*start.PATHS, "model", "positions")))
    place = Workplace(folder, code, log, group, inputs)
    place = replace(place, find=partial(traces_of, place))
    own_task, task = task, WithRows(task, held) if held else task
    saved = _saved_choices(folder) if resume else {}
    read = [file for path in inputs for file in files_read(Path(path))]
    read += [Path(str(saved[name])) for name in ("valid", "test") if name in saved]
    if older := choices.get("start_from", saved.get("start_from")):
        read.append(Path(str(older), VOCABULARY))
    with notes_to(log):
        if saved.get("start_from"):  # Its data is made again, as it was then.
            task = going_on(task, choices, folder, saved)[0]
        elif choices.get("start_from"):
            task, choices = going_on(task, choices, folder)
            earlier = RunFolder(Path(str(older))).read_manifest().inputs
            place = replace(place, inputs=tuple(dict.fromkeys(inputs + earlier)))

    def begin(request: Request, overwrite: bool) -> None:
        with progress(log, "reading the examples"):
            found, resolved = resolve(task, request.preset, request.choices)
        if resolved.scheme == DISCOVERED:
            find_steps_and_begin(found, resolved, place, overwrite, request)
        elif found.pairs and "scheme" not in choices and resolved.notation.is_plain and not quiet:
            start.begin(found, resolved, place, overwrite, hint=suggestion)
        else:
            start.begin(found, resolved, place, overwrite)

    def lead() -> None:
        if not resume:
            begin(Request(preset, choices), overwrite)
        elif stopped := folder.read_request():
            begin(Request(stopped.preset, merged(stopped.choices, choices)), overwrite=True)
        else:
            resume_run(task, choices, place)

    with notes_to(log), as_private_as(read):
        group.work(lead, partial(start.follow, task, place))
    manifest = folder.read_manifest()
    needed, used = own_task if manifest.task_kind == "python" else None, manifest.settings
    return Run(out, needed, code, device=used.device, threads=used.threads)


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
    return Run(path, task, code, checkpoint, device, threads)


def _saved_choices(folder: RunFolder) -> Layer:
    if stopped := folder.read_request():
        return stopped.choices
    if folder.holds_run():
        return folder.read_manifest().settings.model_dump(exclude_none=True)
    return {}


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
