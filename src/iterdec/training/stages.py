"""The stages of `train`: read, split, choose, fit and calibrate. A stop in any can be resumed."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.settings import Overrides, Settings, merged
from iterdec.core.terminal import printable, progress
from iterdec.core.trace import Trace
from iterdec.files.atomic import as_private_as, keeping_privacy, real_path
from iterdec.files.pairs import files_read
from iterdec.loop.calibration import Calibration, calibrate
from iterdec.models.arithmetic import computing_on
from iterdec.models.build import build_model
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.families import family_of
from iterdec.models.search.ensemble import together
from iterdec.runs.folder import VOCABULARY, RunFolder
from iterdec.runs.records import Manifest, SavedChoices
from iterdec.tasks import TaskLike
from iterdec.training.choosing import choose, describe_choice, fold_jobs
from iterdec.training.dataset import Dataset
from iterdec.training.fit import Context, fit, fit_inner
from iterdec.training.networks import load_networks
from iterdec.training.own_rows import list_forgotten
from iterdec.training.plan import plan, read
from iterdec.training.resuming import resumed_settings, same_dataset
from iterdec.training.summary import summarise
from iterdec.training.tensorboard import require_tensorboard
from iterdec.training.trainer import Trainer
from iterdec.training.workers import side_by_side


def train(
    named: TaskLike,
    asked: SavedChoices,
    folder: RunFolder,
    context: Context,
    inputs: tuple[str, ...],
    *,
    resume: bool,
    overwrite: bool,
) -> None:
    """`inputs` are the files that the run is made from, as in the manifest."""

    def lead() -> None:
        if not resume:
            _begin(named, asked, folder, context, inputs, overwrite)
        elif stopped := folder.read_choices():
            both = replace(stopped, choices=merged(stopped.choices, asked.choices))
            _begin(named, both, folder, context, inputs, overwrite=True)
        else:
            _resume(named, asked.choices, folder, context, inputs)

    with as_private_as(file for path in inputs for file in files_read(Path(path))):
        context.group.work(lead, partial(_follow, named, folder, context))


def _begin(
    named: TaskLike,
    asked: SavedChoices,
    folder: RunFolder,
    context: Context,
    inputs: tuple[str, ...],
    overwrite: bool,
) -> None:
    """A new run, which replaces any that the folder holds once it has a checkpoint."""
    if earlier := asked.choices.get("start_from"):
        if real_path(Path(str(earlier))) == real_path(folder.path):
            raise InputError(
                f"{folder.path}: is the run to start from, which stays; choose another --out"
            )
        inputs += RunFolder(Path(str(earlier))).read_manifest().inputs
    with progress(context.log, "reading the examples"):
        candidates = plan(named, asked.choices, asked.preset)
    hardware = _check_machine(candidates[0].settings, context)
    folder.check_free(overwrite)
    with _as_private_as_its_rows(candidates[0].settings):
        dataset, manifest = choose(candidates, asked, folder, context)
    manifest = replace(manifest, hardware=hardware, inputs=inputs)
    for line in describe_choice(manifest):
        context.log.print(printable(line))
    if manifest.settings.ensemble > 1 or manifest.needs_folds:
        manifest = replace(manifest, parts=f"models-{secrets.token_hex(4)}")
    with folder.locked(), _as_private_as_its_rows(manifest.settings):
        folder.check_free(overwrite)  # Another process may have come while the data was made.
        if folder.holds_run():
            folder.make(folder.successor)
        try:
            _finish(dataset, manifest, folder, context)
        except Exception:
            if folder.read_choices():  # Or --resume would try this again, and not the old run.
                folder.discard(folder.work)
            raise


def _resume(
    named: TaskLike,
    choices: Overrides,
    folder: RunFolder,
    context: Context,
    inputs: tuple[str, ...],
) -> None:
    if not (folder.holds_run() or folder.awaits_successor()):
        raise InputError(f"{folder.path}: no run to resume; check the path, or omit --resume")
    with folder.locked():
        manifest = folder.read_manifest()
        settings = resumed_settings(folder, manifest, choices, context.code)
        with progress(context.log, "reading the examples"):
            task, hardware = read(named, settings), _check_machine(settings, context)
        if task.kind != manifest.task_kind or (task.kind != "file" and task.name != manifest.task):
            raise InputError(f"{folder.path}: a run of {manifest.task}, not of {task.name}")
        is_whole = folder.is_finished(manifest) and folder.is_calibrated()
        is_searched = family_of(settings).is_searched
        if is_whole and not manifest.is_extended_by(settings):
            more = "" if is_searched else "; to train on, give more --updates or --seconds"
            context.log.print(f"the run is finished{more}")
            return
        if is_whole and is_searched:
            raise InputError(
                f"{folder.path}: its search is over, and cannot be extended; "
                "train a new run with more --rounds"
            )
        if settings.spent(manifest.updates, manifest.seconds) >= 1 and not manifest.finished:
            raise InputError(f"{folder.path}: has already used up that budget; give a larger one")
        if hardware not in manifest.hardware.split("; "):
            manifest = replace(manifest, hardware=f"{manifest.hardware}; {hardware}")
        inputs = tuple(dict.fromkeys(manifest.inputs + inputs))  # They may have moved.
        manifest = replace(manifest, settings=settings, inputs=inputs)
        with _as_private_as_its_rows(settings):
            _finish(same_dataset(task, manifest, folder, context.log), manifest, folder, context)


def _follow(named: TaskLike, folder: RunFolder, context: Context) -> None:
    """Take a share of each batch, in the run that the group's leader has made ready."""
    manifest = folder.in_training.read_manifest()
    dataset = same_dataset(read(named, manifest.settings), manifest, folder, context.log)
    model = build_model(manifest.settings, len(dataset.vocabulary), context.code)
    with computing_on(manifest.settings.threads):
        Trainer(folder, manifest, dataset, model, context.log, context.group).train()


def _finish(dataset: Dataset, manifest: Manifest, folder: RunFolder, context: Context) -> None:
    """Fit each of the run's models that is not done, and then calibrate."""
    log, settings = context.log, manifest.settings
    single = replace(manifest, settings=settings.changed({"ensemble": 1}), parts=None)
    members = [
        partial(fit_inner, dataset, replace(single, member=number), member, context.code)
        for number, member in enumerate(folder.members(manifest), 1)
    ]
    jobs = fold_jobs(dataset, manifest, folder, context)
    folds = list(zip(folder.folds(manifest), jobs, strict=False))
    for line in summarise(dataset, settings):
        log.print(printable(line))
    for part in folder.parts(manifest):
        folder.make(part)

    def fit_own() -> None:
        fit(dataset, manifest, folder, replace(context, trial=folder.trial(manifest)))
        if members:
            waiting.enter_context(progress(log, f"training {len(members)} more models"))

    with ExitStack() as waiting:
        others = [*map(keeping_privacy, members)]
        side_by_side(fit_own, others, settings.threads, remedy="continue with --resume")
    with progress(log, "training without some rows, to score on those"):
        for fold, job in folds:
            fit_inner(*job, fold, context.code, trial=folder.trial(job[1]))
    folder.discard(folder.work)
    judged = [(fold, job[0]) for fold, job in folds]
    with progress(log, "calibrating"):
        judged = judged if dataset.splits.validates_on_train else [(folder, dataset)]
        folder.write_calibration(_calibrate(dataset, settings, judged, context))
    if settings.start_from and not log.quiet:
        list_forgotten(folder, context.code, log)


def _calibrate(
    dataset: Dataset,
    settings: Settings,
    judged: Sequence[tuple[RunFolder, Dataset]],
    context: Context,
) -> Calibration:
    """`judged` are the models that have rows held out, each with its data."""
    traces: list[Trace] = []
    rights: list[bool] = []
    for folder, own in judged:
        loading = context.code, find_device(settings.device), settings.threads
        answers = own.validation.answered(together(load_networks(folder, "best", *loading)[0]))
        traces, rights = traces + answers[0], rights + answers[1]
    old = settings.start_from
    earlier = RunFolder(Path(old)).read_calibration() if old else None
    found = calibrate(traces, rights, dataset.splits.train, settings.notation, earlier)
    # A program's answer is no less likely for being longer than any in training.
    return replace(found, patterns=None) if family_of(settings).is_searched else found


def _as_private_as_its_rows(settings: Settings) -> AbstractContextManager[None]:
    paths = [Path(path) for path in (settings.valid, settings.test) if path]
    return as_private_as(paths + [Path(one, VOCABULARY) for one in [settings.start_from] if one])


def _check_machine(settings: Settings, context: Context) -> str:
    """Fail before any slow work if something is missing, and describe the hardware."""
    if settings.tensorboard:
        require_tensorboard()
    hardware = describe_hardware(find_device(settings.device), settings.threads)
    return hardware if context.group.size == 1 else f"{context.group.size} processes of {hardware}"
