"""Train one model in one folder. Every model that iterdec trains goes through `fit`."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from rich.console import Console

from iterdec.core.alphabet import alphabet_of
from iterdec.core.errors import counted
from iterdec.core.settings import Settings
from iterdec.core.steps import Feedback
from iterdec.core.terminal import console, printable
from iterdec.core.version import __version__
from iterdec.models.arithmetic import computing_on
from iterdec.models.build import build_model
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.families import family_of
from iterdec.models.interface import Model
from iterdec.models.user_code import UserCode, try_out
from iterdec.runs.folder import CALIBRATION, RunFolder
from iterdec.runs.records import KeptExamples, Manifest
from iterdec.training.checkpoints import read_checkpoint, write_checkpoint
from iterdec.training.dataset import Dataset
from iterdec.training.fine_tuning import earlier_fingerprints
from iterdec.training.own_rows import known_table
from iterdec.training.processes import ProcessGroup
from iterdec.training.trainer import Trainer
from iterdec.training.workers import SECONDS_TO_SAVE


@dataclass(frozen=True)
class Context:
    """What training needs beside its data and its settings. By default it is alone and silent."""

    code: UserCode = field(default_factory=UserCode)
    log: Console = field(default_factory=lambda: console(quiet=True))
    group: ProcessGroup = field(default_factory=ProcessGroup)
    until: float = 1
    """The share of the budget at which to stop for now."""
    trial: RunFolder | None = None
    """A folder that may hold the first part of this very training."""
    is_inner: bool = False
    """Whether the model serves another run, which keeps the user's rows."""


def new_manifest(dataset: Dataset, settings: Settings) -> Manifest:
    task = dataset.task
    feedback = task.scheme(settings.scheme).feedback
    return Manifest(
        version=__version__,
        task=task.name,
        task_kind=task.kind,
        settings=settings,
        feedback=feedback if isinstance(feedback, Feedback) else None,
        data=dataset.data,
        hardware=describe_hardware(find_device(settings.device), settings.threads),
        discovered=dataset.splits.discovered,
        alphabet=alphabet_of(lambda: dataset.splits.train, settings)
        if task.kind == "file"
        else None,
    )


def fit(dataset: Dataset, manifest: Manifest, folder: RunFolder, context: Context) -> None:
    """Begin the model in a folder that is locked, or take it on to the manifest's budget."""
    target, settings = folder.in_training, manifest.settings
    saved = target.read_manifest() if target.holds_run() else None
    if saved and saved.finished and not saved.is_extended_by(settings):
        return
    if saved and saved.updates:
        read_checkpoint(target, "last")  # Without it, training would start again in silence.
    words = len(dataset.vocabulary)
    if context.code != UserCode():  # A fault in it must cost no saved run.
        steps = [dataset.steps[0], dataset.steps[len(dataset.steps) - 1]]
        try_out(build_model(settings, words, context.code), steps)
    model = build_model(manifest.seeded, words, context.code)
    if settings.start_from and not target.has_checkpoint("last"):
        _take_weights(model, RunFolder(Path(settings.start_from)), manifest.member)
    if saved and saved.is_extended_by(settings) and target.has_checkpoint("last"):
        _rewind(target, context.log)
    updates, seconds = (saved.updates, saved.seconds) if saved else (0, 0)
    manifest = replace(manifest, updates=updates, seconds=seconds, finished=False)
    _write_data(target, manifest, dataset, context.is_inner)
    if context.trial and context.trial.has_checkpoint("last") and not target.has_checkpoint("last"):
        target.take_progress(context.trial)
    folder.forget_choices()
    with computing_on(settings.threads):
        began = time.perf_counter()
        if not target.has_checkpoint("last"):
            model.study(dataset.steps)
        searched = (time.perf_counter() - began) * family_of(settings).is_searched
        context.group.call()
        trainer = Trainer(folder, manifest, dataset, model, context.log, context.group)
        trainer.progress.seconds += searched
        size = sum(value.numel() for value in model.parameters())
        about = f"{settings.model} model, {counted(size, 'parameter')}, on {manifest.hardware}"
        context.log.print(printable(about))
        trainer.train(context.until)


def fit_inner(
    dataset: Dataset,
    manifest: Manifest,
    folder: RunFolder,
    code: UserCode,
    until: float = 1,
    trial: RunFolder | None = None,
) -> None:
    """A model that serves another run, in a folder of its own inside that run's."""
    with folder.locked(wait=SECONDS_TO_SAVE):  # A stopped worker may still be saving it.
        fit(dataset, manifest, folder, Context(code, until=until, trial=trial, is_inner=True))


def _write_data(folder: RunFolder, manifest: Manifest, dataset: Dataset, is_inner: bool) -> None:
    splits = dataset.splits
    folder.ledger.remove(CALIBRATION)  # It is that of weights which are about to change.
    folder.write_manifest(manifest)
    folder.write_vocabulary(dataset.vocabulary)
    folder.write_fingerprints(
        sorted(dataset.fingerprints | earlier_fingerprints(manifest.settings))
    )
    if manifest.keeps_tests:
        folder.write_tests(splits.tests)
    if manifest.discovered:
        folder.write_traces(splits.train)
    if manifest.task_kind == "file" and not (manifest.updates or is_inner):
        train = list(splits.pairs or splits.train)
        if manifest.settings.start_from:  # Without the copies that give new rows more weight.
            train = list(dict.fromkeys(train))
        valid = [] if splits.validates_on_train else splits.valid
        folder.write_examples(KeptExamples(train, valid, [*dataset.task.added]))
        folder.write_known(known_table(dataset.task, manifest))


@torch.no_grad()
def _take_weights(model: Model, earlier: RunFolder, member: int) -> None:
    """Give a new model the weights of the run that it starts from. New words keep their own."""
    folder = [earlier, *earlier.members(earlier.read_manifest())][member]
    weights = read_checkpoint(folder, "best").weights
    for name, value in model.state_dict().items():
        if value.numel():  # Else `study` gives it its size.
            value[tuple(map(slice, weights[name].shape))] = weights[name]
            weights[name] = value
    model.load_state_dict(weights)


def _rewind(folder: RunFolder, log: Console) -> None:
    """Undo the fall of the learning rate, so that a longer budget gives what it would at once."""
    if not read_checkpoint(folder, "last").progress.decaying:
        return
    if not folder.has_checkpoint("plateau"):
        log.print("the run has no plateau checkpoint, so it goes on from its last")
        return
    plateau = read_checkpoint(folder, "plateau")
    write_checkpoint(folder, "last", plateau)
    log.print(f"going back to update {plateau.progress.updates:,}, before the rate fell")
