"""Begin or replace the run in a folder."""

import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from iterdec.core.errors import InputError
from iterdec.core.settings import GENERATED, IN_PYTHON, OFFICIAL, Settings
from iterdec.core.steps import Example, Feedback
from iterdec.core.task import Task
from iterdec.core.terminal import console, printable, progress
from iterdec.core.version import __version__
from iterdec.loop.answers import Trust
from iterdec.loop.familiarity import learn_familiarity
from iterdec.loop.reliability import Calibration, calibrate
from iterdec.models.arithmetic import computing_on
from iterdec.models.build import build_model
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.interface import Model
from iterdec.models.search.ensemble import together
from iterdec.models.user_code import UserCode, try_out
from iterdec.runs.folder import CheckpointName, RunFolder
from iterdec.runs.records import Discovered, KeptExamples, Manifest
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.splits import Splits, make_splits
from iterdec.training.checkpoints import load_members, load_network, rewind
from iterdec.training.dataset import Dataset, prepare
from iterdec.training.going_on import take_weights
from iterdec.training.lifeline import SECONDS_TO_SAVE
from iterdec.training.outliers import warn_of_outliers
from iterdec.training.processes import ProcessGroup
from iterdec.training.summary import summarise
from iterdec.training.tensorboard import require_tensorboard
from iterdec.training.trainer import Trainer
from iterdec.training.workers import side_by_side

BEST: CheckpointName = "best"
TRIAL = {"hold_out": "random"}
PATHS = ("data", "valid", "test", "start_from")
MAX_WORDS = 100_000
"""For a new run. Each word adds to the time of an update, and 1.5 kB to each checkpoint."""


@dataclass(frozen=True)
class Workplace:
    """Where a run is trained, and with what beside its task and settings."""

    folder: RunFolder
    code: UserCode
    log: Console
    group: ProcessGroup = field(default_factory=ProcessGroup)
    inputs: tuple[str, ...] = ()
    """As in the manifest."""
    is_part: bool = False
    """Whether it only serves another run, and so needs no more than its weights."""


class Found(NamedTuple):
    traces: list[Example]
    record: Discovered


def begin(
    task: Task,
    settings: Settings,
    place: Workplace,
    overwrite: bool,
    found: Found | None = None,
    hint: Callable[[Sequence[Example]], str | None] = lambda _: None,
) -> None:
    """`hint` may have a note to add to the summary, given the training examples."""
    folder = place.folder
    settings, hardware = with_absolute_paths(settings), check_machine(settings, place.group)
    check_free(folder, overwrite)
    dataset = prepare(task, settings, place.log, found.traces if found else None)
    if (words := len(dataset.vocabulary.words)) > MAX_WORDS:
        raise InputError(
            f"{task.name}: {words:,} different words, over the limit of {MAX_WORDS:,}; "
            "use --tokens characters, or fewer --examples"
        )
    model = checked_model(settings, dataset, place.code)
    feedback = task.scheme(settings.scheme).feedback
    manifest = Manifest(
        version=__version__,
        task=task.name,
        task_kind=task.kind,
        settings=settings,
        feedback=feedback if isinstance(feedback, Feedback) else None,
        data=dataset.data,
        hardware=hardware,
        inputs=place.inputs,
        discovered=found.record if found else None,
    )
    if settings.ensemble > 1 or manifest.has_trial:
        manifest = replace(manifest, parts=f"models-{secrets.token_hex(4)}")
    trial = trial_dataset(task, manifest, dataset)
    with folder.locked():
        check_free(folder, overwrite)  # Another process may have come while the data was made.
        if folder.holds_run():
            folder.successor.path.mkdir()
        train_in(place, manifest, dataset, model, trial, hint(dataset.splits.train))


def follow(named: TaskLike, place: Workplace) -> None:
    """Take a share of each batch, in the run that the group's leader has made ready."""
    manifest = place.folder.in_training.read_manifest()
    settings = manifest.settings
    dataset = same_dataset(find_task(named, settings), settings, place, manifest)
    model = build_model(settings, len(dataset.vocabulary), place.code)
    with computing_on(settings.threads):
        Trainer(place.folder, manifest, dataset, model, place.log, place.group).train()


def same_dataset(task: Task, settings: Settings, place: Workplace, manifest: Manifest) -> Dataset:
    folder = place.folder
    traces = folder.in_training.read_traces() if manifest.discovered else None
    dataset = prepare(task, settings, place.log, traces)
    if replace(dataset.data, name=manifest.data.name) != manifest.data:
        raise InputError(
            f"{folder.path}: was begun on other training or validation examples; "
            "pass the same data, or train into another folder"
        )
    return dataset


def checked_model(settings: Settings, dataset: Dataset, code: UserCode) -> Model:
    """A user's code gets a trial first, so that a fault in it costs no saved run."""
    if code != UserCode():
        steps = [dataset.steps[0], dataset.steps[len(dataset.steps) - 1]]
        try_out(build_model(settings, len(dataset.vocabulary), code), steps)
    return build_model(settings, len(dataset.vocabulary), code)


def with_absolute_paths(settings: Settings) -> Settings:
    """So that the run can be resumed from any working folder."""
    paths = {name: path for name in PATHS if (path := getattr(settings, name))}
    paths = {name: path for name, path in paths.items() if path != IN_PYTHON}
    if settings.data in (GENERATED, OFFICIAL):
        del paths["data"]
    return settings.changed({name: str(Path(path).absolute()) for name, path in paths.items()})


def check_machine(settings: Settings, group: ProcessGroup) -> str:
    """Fail before any slow work if something is missing, and describe the hardware."""
    if settings.tensorboard:
        require_tensorboard()
    hardware = describe_hardware(find_device(settings.device), settings.threads)
    return hardware if group.size == 1 else f"{group.size} processes of {hardware}"


def check_free(folder: RunFolder, overwrite: bool) -> None:
    holds_run = folder.holds_run() or folder.awaits_successor()
    if not holds_run and (clashing := folder.clashing_files()):
        raise InputError(
            f"{folder.path}: holds {clashing[0]}, which a run would replace; choose another --out"
        )
    if overwrite:
        return
    if holds_run:
        raise InputError(
            f"{folder.path}: already holds a run; pass --resume or --overwrite, "
            "or choose another --out"
        )
    if folder.holds_other_files():
        raise InputError(
            f"{folder.path}: holds other files; choose an empty --out, "
            "or pass --overwrite to put a run beside them"
        )


def train_in(
    place: Workplace,
    manifest: Manifest,
    dataset: Dataset,
    model: Model,
    trial: Dataset | None = None,
    note: str | None = None,
) -> None:
    """`trial` is from `trial_dataset`."""
    settings, splits, vocabulary = manifest.settings, dataset.splits, dataset.vocabulary
    target = place.folder.in_training
    if settings.start_from and not target.has_checkpoint("last"):
        take_weights(model, manifest)
    target.write_manifest(manifest)
    target.write_vocabulary(vocabulary)
    target.write_fingerprints(dataset.fingerprints)
    if manifest.keeps_tests:
        target.write_tests(splits.tests)
    if manifest.discovered:
        target.write_traces(splits.train)
    if manifest.task_kind == "file" and not (manifest.updates or place.is_part):
        target.write_examples(_users_examples(splits, manifest))
    shutil.rmtree(place.folder.discovery, ignore_errors=True)
    parameters = sum(value.numel() for value in model.parameters())
    data = "" if dataset.data.name == manifest.task else f", {dataset.data.name} data"
    for line in (
        f"{manifest.task}, scheme {settings.scheme}{data}",
        *summarise(splits, dataset.statistics, dataset.steps, settings.notation),
        *warn_of_outliers(splits, settings),
        *dataset.warnings,
        *filter(None, [note]),
        f"{settings.model} model, {parameters:,} parameters, on {manifest.hardware}",
    ):
        place.log.print(printable(line))

    def train_own() -> None:
        place.group.call()
        with computing_on(settings.threads):
            Trainer(place.folder, manifest, dataset, model, place.log, place.group).train()
        if members:
            place.log.print(f"model 1 of {settings.ensemble} is trained; waiting for the others")

    single = replace(manifest, settings=settings.changed({"ensemble": 1}), parts=None)
    members = [
        partial(_train_part, folder, replace(single, member=number), dataset, place.code)
        for number, folder in enumerate(place.folder.members(manifest), 1)
    ]
    side_by_side(train_own, members, settings.threads)
    if not place.is_part:
        with progress(place.log, "calibrating"):
            place.folder.write_trust(_trust(place, settings, dataset))
    if trial:
        place.log.print("training once more without a tenth of the rows, to score on those")
        tried = replace(single, settings=single.settings.changed(TRIAL), data=trial.data)
        _train_part(place.folder.trial(manifest), tried, trial, place.code)


def _users_examples(splits: Splits, manifest: Manifest) -> KeptExamples:
    """Without the steps that were discovered, and without the copies of a run that went on."""
    train = splits.train
    if manifest.discovered:
        train = [Example(one.source, one.answer) for one in train]
    if manifest.settings.start_from:
        train = list(dict.fromkeys(train))
    return KeptExamples(train, [] if splits.validates_on_train else splits.valid)


def _trust(place: Workplace, settings: Settings, dataset: Dataset) -> Trust:
    calibration = Calibration()
    if not dataset.splits.validates_on_train:
        loading = BEST, place.code, find_device(settings.device), settings.threads
        members = [load_network(place.folder, *loading)[0], *load_members(place.folder, *loading)]
        calibration = calibrate(*dataset.validation.answered(together(members)))
    sources = [one.source for one in dataset.splits.train]
    return Trust(calibration, learn_familiarity(sources, settings.tokens))


def trial_dataset(task: Task, manifest: Manifest, dataset: Dataset) -> Dataset | None:
    """For a run that trains on every row, the data of the model that gives its test score."""
    if not manifest.has_trial:
        return None
    settings, found = manifest.settings.changed(TRIAL), None
    if manifest.discovered:
        kept = {one.source for one in make_splits(task, settings).train}
        found = [one for one in dataset.splits.train if one.source in kept]
    return prepare(task, settings, traces=found)


def _train_part(folder: RunFolder, manifest: Manifest, dataset: Dataset, code: UserCode) -> None:
    """Begin a further model of a run, or take it on to the run's budget."""
    log = console(quiet=True)
    with folder.locked(wait=SECONDS_TO_SAVE):  # A stopped worker may still be saving it.
        manifest = replace(manifest, updates=0, seconds=0, finished=False)
        if folder.holds_run():
            saved = folder.read_manifest()
            manifest = replace(manifest, updates=saved.updates, seconds=saved.seconds)
            if saved.is_extended_by(manifest.settings) and folder.has_checkpoint("last"):
                rewind(folder, log)
            elif saved.finished:
                return
        model = build_model(manifest.seeded, len(dataset.vocabulary), code)
        train_in(Workplace(folder, code, log, is_part=True), manifest, dataset, model)
