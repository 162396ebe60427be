"""Begin, resume or replace the run in a folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from iterdec.core.errors import InputError
from iterdec.core.settings import GENERATED, OFFICIAL, Settings
from iterdec.core.steps import Feedback
from iterdec.core.task import Task
from iterdec.core.terminal import printable, progress
from iterdec.core.version import __version__
from iterdec.models.arithmetic import computing_on
from iterdec.models.build import build_model
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.families import family_of
from iterdec.models.interface import Model
from iterdec.models.user_code import UserCode, try_out
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks import TaskLike, find_task
from iterdec.training.checkpoints import read_checkpoint, write_checkpoint
from iterdec.training.dataset import Dataset, prepare
from iterdec.training.outliers import warn_of_outliers
from iterdec.training.processes import ProcessGroup
from iterdec.training.summary import summarise
from iterdec.training.tensorboard import require_tensorboard
from iterdec.training.trainer import Trainer

PATHS = ("data", "valid", "test")
# Paths may change because files can move; the training steps are compared instead.
MAY_CHANGE = {
    "updates",
    "seconds",
    "valid_every",
    "tensorboard",
    "device",
    "precision",
    "threads",
    *PATHS,
}


def begin(
    task: Task,
    settings: Settings,
    code: UserCode,
    folder: RunFolder,
    overwrite: bool,
    log: Console,
    group: ProcessGroup,
    inputs: Sequence[str] = (),
) -> None:
    settings, hardware = _with_absolute_paths(settings), _check_machine(settings, group)
    _check_free(folder, overwrite)
    dataset = prepare(task, settings, log)
    model = _checked_model(settings, dataset, code)
    feedback = task.scheme(settings.scheme).feedback
    manifest = Manifest(
        version=__version__,
        task=task.name,
        task_kind=task.kind,
        settings=settings,
        feedback=feedback if isinstance(feedback, Feedback) else None,
        data=dataset.data,
        hardware=hardware,
        inputs=tuple(inputs),
    )
    with folder.locked():
        _check_free(folder, overwrite)  # Another process may have come while the data was made.
        if folder.holds_run():
            folder.successor.path.mkdir()
        _train(folder, manifest, dataset, model, log, group)


def resume(
    named: TaskLike,
    choices: Mapping[str, object],
    code: UserCode,
    folder: RunFolder,
    log: Console,
    group: ProcessGroup,
    inputs: Sequence[str] = (),
) -> None:
    if not (folder.holds_run() or folder.awaits_successor()):
        raise InputError(f"{folder.path}: no run to resume; check the path, or omit --resume")
    with folder.locked():
        manifest = folder.read_manifest()
        settings = _resumed_settings(folder, manifest, choices, code)
        with progress(log, "reading the examples"):
            task, hardware = find_task(named, settings), _check_machine(settings, group)
        renamed = task.kind != "file" and task.name != manifest.task
        if task.kind != manifest.task_kind or renamed:
            raise InputError(f"{folder.path}: a run of {manifest.task}, not of {task.name}")
        spent = settings.spent(manifest.updates, manifest.seconds)
        extended = spent < manifest.settings.spent(manifest.updates, manifest.seconds)
        if manifest.finished and not (extended and spent < 1):
            log.print("the run is finished; to train on, give more --updates or --seconds")
            return
        if spent >= 1:
            raise InputError(f"{folder.path}: has already used up that budget; give a larger one")
        if manifest.updates:
            read_checkpoint(folder, "last")  # Without it, training would start again in silence.
        dataset = _same_dataset(task, settings, folder, manifest, log)
        model = _checked_model(settings, dataset, code)
        if extended and folder.has_checkpoint("last"):
            _rewind(folder, log)
        if hardware not in manifest.hardware.split("; "):
            manifest = replace(manifest, hardware=f"{manifest.hardware}; {hardware}")
        inputs = tuple(dict.fromkeys([*manifest.inputs, *inputs]))  # They may have moved.
        manifest = replace(manifest, settings=settings, finished=False, inputs=inputs)
        _train(folder, manifest, dataset, model, log, group)


def follow(
    named: TaskLike, code: UserCode, folder: RunFolder, log: Console, group: ProcessGroup
) -> None:
    """Take a share of each batch, in the run that the group's leader has made ready."""
    manifest = folder.in_training.read_manifest()
    settings = manifest.settings
    dataset = _same_dataset(find_task(named, settings), settings, folder, manifest, log)
    model = build_model(settings, len(dataset.vocabulary), code)
    with computing_on(settings.threads):
        Trainer(folder, manifest, dataset, model, log, group).train()


def _same_dataset(
    task: Task, settings: Settings, folder: RunFolder, manifest: Manifest, log: Console
) -> Dataset:
    dataset = prepare(task, settings, log)
    if replace(dataset.data, name=manifest.data.name) != manifest.data:
        raise InputError(
            f"{folder.path}: was begun on other training or validation examples; "
            "pass the same data, or train into another folder"
        )
    return dataset


def _checked_model(settings: Settings, dataset: Dataset, code: UserCode) -> Model:
    """A user's code gets a trial first, so that a fault in it costs no saved run."""
    if code != UserCode():
        steps = [dataset.steps[0], dataset.steps[len(dataset.steps) - 1]]
        try_out(build_model(settings, len(dataset.vocabulary), code), steps)
    return build_model(settings, len(dataset.vocabulary), code)


def _resumed_settings(
    folder: RunFolder, manifest: Manifest, choices: Mapping[str, object], code: UserCode
) -> Settings:
    # A user's code may have moved too, so its saved name stands.
    kept = {name: choices[name] for name in choices if not getattr(code, name, None)}
    settings = _with_absolute_paths(manifest.settings.changed(kept))
    family_of(settings)
    for name in sorted(kept.keys() - MAY_CHANGE):
        if (old := getattr(manifest.settings, name)) != getattr(settings, name):
            raise InputError(
                f"{folder.path}: was begun with {name} {old}, which cannot change on resuming; "
                "omit that setting, or train into another folder"
            )
    return settings


def _with_absolute_paths(settings: Settings) -> Settings:
    """So that the run can be resumed from any working folder."""
    paths = {name: path for name in PATHS if (path := getattr(settings, name))}
    if settings.data in (GENERATED, OFFICIAL):
        del paths["data"]
    return settings.changed({name: str(Path(path).absolute()) for name, path in paths.items()})


def _check_machine(settings: Settings, group: ProcessGroup) -> str:
    """Fail before any slow work if something is missing, and describe the hardware."""
    if settings.tensorboard:
        require_tensorboard()
    hardware = describe_hardware(find_device(settings.device), settings.threads)
    return hardware if group.size == 1 else f"{group.size} processes of {hardware}"


def _check_free(folder: RunFolder, overwrite: bool) -> None:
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


def _rewind(folder: RunFolder, log: Console) -> None:
    """Undo the fall of the learning rate, so that a longer budget gives what it would at once."""
    if not read_checkpoint(folder, "last").position.decaying:
        return
    if not folder.has_checkpoint("plateau"):
        log.print("the run has no plateau checkpoint, so it goes on from its last")
        return
    plateau = read_checkpoint(folder, "plateau")
    write_checkpoint(folder, "last", plateau)
    log.print(f"going back to update {plateau.position.updates:,}, before the rate fell")


def _train(
    folder: RunFolder,
    manifest: Manifest,
    dataset: Dataset,
    model: Model,
    log: Console,
    group: ProcessGroup,
) -> None:
    settings, splits, vocabulary = manifest.settings, dataset.splits, dataset.vocabulary
    target = folder.in_training
    target.write_manifest(manifest)
    target.write_vocabulary(vocabulary)
    target.write_fingerprints(dataset.fingerprints)
    if manifest.keeps_tests:
        target.write_tests(splits.tests)
    parameters = sum(value.numel() for value in model.parameters())
    data = "" if dataset.data.name == manifest.task else f", {dataset.data.name} data"
    for line in (
        f"{manifest.task}, scheme {settings.scheme}{data}",
        *summarise(splits, dataset.statistics, dataset.steps, settings.tokens),
        *warn_of_outliers(splits, settings),
        f"{settings.model} model, {parameters:,} parameters, on {manifest.hardware}",
    ):
        log.print(printable(line))
    group.call()
    with computing_on(settings.threads):
        Trainer(folder, manifest, dataset, model, log, group).train()
