"""Train all that a run holds: its own model, an ensemble's others, its trust, and a trial."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from rich.console import Console

from iterdec.core.settings import Settings
from iterdec.core.steps import Example
from iterdec.core.task import Task
from iterdec.core.terminal import console, printable, progress
from iterdec.files.atomic import as_private_as
from iterdec.loop.answers import Trust
from iterdec.loop.familiarity import learn_familiarity
from iterdec.loop.reliability import Calibration, calibrate
from iterdec.models.arithmetic import computing_on
from iterdec.models.build import build_model
from iterdec.models.devices import find_device
from iterdec.models.interface import Model
from iterdec.models.search.ensemble import together
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import TRUST, VOCABULARY, CheckpointName, RunFolder
from iterdec.runs.records import KeptExamples, Manifest
from iterdec.tasks.splits import make_splits
from iterdec.training.checkpoints import load_members, load_network, rewind
from iterdec.training.dataset import Dataset, prepare
from iterdec.training.going_on import met_before, take_weights
from iterdec.training.outliers import warn_of_outliers
from iterdec.training.processes import ProcessGroup
from iterdec.training.summary import summarise
from iterdec.training.trainer import Trainer
from iterdec.training.workers import SECONDS_TO_SAVE, side_by_side

BEST: CheckpointName = "best"
TRIAL = {"hold_out": "random"}

Find = Callable[[list[Example], Settings], list[Example]]
"""From pairs to the traces that discovery makes of them."""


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
    find: Find | None = None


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
    met = met_before(settings)
    target.write_fingerprints(
        sorted(met.union(dataset.fingerprints)) if met else dataset.fingerprints
    )
    if manifest.keeps_tests:
        target.write_tests(splits.tests)
    if manifest.discovered:
        target.write_traces(splits.train)
    if manifest.task_kind == "file" and not (manifest.updates or place.is_part):
        target.write_examples(_users_examples(dataset, manifest))
    target.ledger.remove(TRUST)  # It is that of weights which are about to change.
    for part in place.folder.parts(manifest) if not place.is_part else ():
        place.folder.make(part)
    place.folder.discard(place.folder.discovery)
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
            waiting.enter_context(progress(place.log, f"training {len(members)} more models"))

    single = replace(manifest, settings=settings.changed({"ensemble": 1}), parts=None)
    members = [
        partial(_train_part, folder, replace(single, member=number), dataset, place.code)
        for number, folder in enumerate(place.folder.members(manifest), 1)
    ]
    with ExitStack() as waiting:
        side_by_side(train_own, members, settings.threads)
    if not place.is_part:
        with progress(place.log, "calibrating"):
            place.folder.write_trust(_trust(place, settings, dataset))
    if trial:
        place.log.print("training once more without some rows, to score on those")
        tried = replace(single, settings=single.settings.changed(TRIAL), data=trial.data)
        with progress(place.log, "training for the score"):
            _train_part(place.folder.trial(manifest), tried, trial, place.code)


def _users_examples(dataset: Dataset, manifest: Manifest) -> KeptExamples:
    """Without the steps that were discovered, and without the copies of a run that went on."""
    splits = dataset.splits
    train = list(splits.pairs or splits.train)
    if manifest.settings.start_from:
        train = list(dict.fromkeys(train))
    return KeptExamples(train, [] if splits.validates_on_train else splits.valid, [*dataset.added])


def _trust(place: Workplace, settings: Settings, dataset: Dataset) -> Trust:
    calibration = Calibration()
    if not dataset.splits.validates_on_train:
        loading = BEST, place.code, find_device(settings.device), settings.threads
        members = [load_network(place.folder, *loading)[0], *load_members(place.folder, *loading)]
        calibration = calibrate(*dataset.validation.answered(together(members)))
    sources = [one.source for one in dataset.splits.train]
    return Trust(calibration, learn_familiarity(sources, settings.tokens))


def trial_dataset(task: Task, manifest: Manifest, place: Workplace) -> Dataset | None:
    """For a run that trains on every row, the data of the model that gives its test score."""
    if not manifest.has_trial:
        return None
    settings, found = manifest.settings.changed(TRIAL), None
    if manifest.discovered and (folder := place.folder.trial(manifest)).holds_run():
        found = folder.read_traces()
    elif (
        manifest.discovered and place.find
    ):  # Steps that were fitted on its test rows would flatter it.
        found = place.find(make_splits(task, settings).train, settings)
    return prepare(task, settings, traces=found)


def _train_part(folder: RunFolder, manifest: Manifest, dataset: Dataset, code: UserCode) -> None:
    """Begin a further model of a run, or take it on to the run's budget."""
    log = console(quiet=True)
    home = folder.path.parents[1]
    private = as_private_as(one / VOCABULARY for one in (home, RunFolder(home).successor.path))
    with private, folder.locked(wait=SECONDS_TO_SAVE):  # A stopped worker may still be saving it.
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
