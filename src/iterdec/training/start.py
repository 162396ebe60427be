"""Begin, resume or replace the run in a folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from iterdec.devices import describe_hardware, find_device, using_cpu
from iterdec.errors import InputError
from iterdec.models.build import UserCode, build_model, try_out
from iterdec.models.interface import Model
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.settings import GENERATED, OFFICIAL, Settings
from iterdec.steps import Feedback
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.task import Task
from iterdec.terminal import printable
from iterdec.training.loop import Trainer
from iterdec.training.material import Material, prepare
from iterdec.training.summary import summarise
from iterdec.training.team import Team
from iterdec.training.tensorboard import require_tensorboard
from iterdec.version import __version__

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
    team: Team,
) -> None:
    settings, hardware = _with_absolute_paths(settings), _check_machine(settings, team)
    _check_free(folder, overwrite)
    material = prepare(task, settings)
    model = _checked_model(settings, material, code)
    feedback = task.scheme(settings.scheme).feedback
    manifest = Manifest(
        version=__version__,
        task=task.name,
        task_kind=task.kind,
        settings=settings,
        feedback=feedback if isinstance(feedback, Feedback) else None,
        data=material.data,
        hardware=hardware,
    )
    with folder.locked():
        _check_free(folder, overwrite)  # Another process may have come while the data was made.
        folder.clear()
        _train(folder, manifest, material, model, log, team)


def resume(
    named: TaskLike,
    choices: Mapping[str, object],
    code: UserCode,
    folder: RunFolder,
    log: Console,
    team: Team,
) -> None:
    if not folder.holds_run():
        raise InputError(f"{folder.path}: no run to resume; check the path, or omit --resume")
    with folder.locked():
        manifest = folder.read_manifest()
        settings = _resumed_settings(folder, manifest, choices, code)
        task, hardware = find_task(named, settings), _check_machine(settings, team)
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
            folder.read_checkpoint("last")  # Without it, training would start again in silence.
        material = _same_material(task, settings, folder, manifest)
        model = _checked_model(settings, material, code)
        if extended and folder.has_checkpoint("last"):
            _rewind(folder, log)
        if hardware not in manifest.hardware.split("; "):
            manifest = replace(manifest, hardware=f"{manifest.hardware}; {hardware}")
        _train(
            folder, replace(manifest, settings=settings, finished=False), material, model, log, team
        )


def follow(named: TaskLike, code: UserCode, folder: RunFolder, log: Console, team: Team) -> None:
    """Take a share of each batch, in the run that the team's leader has made ready."""
    manifest = folder.read_manifest()
    settings = manifest.settings
    material = _same_material(find_task(named, settings), settings, folder, manifest)
    model = build_model(settings, len(material.vocabulary), code)
    with using_cpu(settings.threads):
        Trainer(folder, manifest, material, model, log, team).train()


def _same_material(
    task: Task, settings: Settings, folder: RunFolder, manifest: Manifest
) -> Material:
    material = prepare(task, settings)
    if replace(material.data, name=manifest.data.name) != manifest.data:
        raise InputError(
            f"{folder.path}: was begun on other training or validation examples; "
            "pass the same data, or train into another folder"
        )
    return material


def _checked_model(settings: Settings, material: Material, code: UserCode) -> Model:
    """A user's code gets a trial first, so that a fault in it costs no saved run."""
    if code != UserCode():
        steps = [material.steps[0], material.steps[len(material.steps) - 1]]
        try_out(build_model(settings, len(material.vocabulary), code), steps)
    return build_model(settings, len(material.vocabulary), code)


def _resumed_settings(
    folder: RunFolder, manifest: Manifest, choices: Mapping[str, object], code: UserCode
) -> Settings:
    # A user's code may have moved too, so its saved name stands.
    kept = {name: choices[name] for name in choices if not getattr(code, name, None)}
    settings = _with_absolute_paths(manifest.settings.changed(kept))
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


def _check_machine(settings: Settings, team: Team) -> str:
    """Fail before any slow work if something is missing, and describe the hardware."""
    if settings.tensorboard:
        require_tensorboard()
    hardware = describe_hardware(find_device(settings.device), settings.threads)
    return hardware if team.size == 1 else f"{team.size} processes of {hardware}"


def _check_free(folder: RunFolder, overwrite: bool) -> None:
    if not folder.holds_run() and (clashing := folder.clashing_files()):
        raise InputError(
            f"{folder.path}: holds {clashing[0]}, which a run would replace; choose another --out"
        )
    if overwrite:
        return
    if folder.holds_run():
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
    if not folder.read_checkpoint("last").position.decaying:
        return
    if not folder.has_checkpoint("plateau"):
        log.print("the run has no plateau checkpoint, so it goes on from its last")
        return
    plateau = folder.read_checkpoint("plateau")
    folder.write_checkpoint("last", plateau)
    log.print(f"going back to update {plateau.position.updates:,}, before the rate fell")


def _train(
    folder: RunFolder,
    manifest: Manifest,
    material: Material,
    model: Model,
    log: Console,
    team: Team,
) -> None:
    settings, splits, vocabulary = manifest.settings, material.splits, material.vocabulary
    folder.write_manifest(manifest)
    folder.write_vocabulary(vocabulary)
    folder.write_fingerprints(material.fingerprints)
    if manifest.keeps_tests:
        folder.write_tests(splits.tests)
    parameters = sum(value.numel() for value in model.parameters())
    data = "" if material.data.name == manifest.task else f", {material.data.name} data"
    for line in (
        f"{manifest.task}, scheme {settings.scheme}{data}",
        *summarise(splits, material.census, material.steps, settings.tokens),
        f"{settings.model} model, {parameters:,} parameters, on {manifest.hardware}",
    ):
        log.print(printable(line))
    team.call()
    with using_cpu(settings.threads):
        Trainer(folder, manifest, material, model, log, team).train()
