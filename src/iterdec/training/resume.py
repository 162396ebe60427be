"""Go on with the run in a folder."""

from dataclasses import replace

from iterdec.core.errors import InputError
from iterdec.core.settings import Layer, Settings
from iterdec.core.terminal import progress
from iterdec.models.families import family_of
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks import TaskLike, find_task
from iterdec.training.checkpoints import read_checkpoint, rewind
from iterdec.training.stages import Workplace, train_in, trial_dataset
from iterdec.training.start import (
    PATHS,
    check_machine,
    checked_model,
    same_dataset,
    with_absolute_paths,
)

# Paths may change because files can move; the training steps are compared instead.
MAY_CHANGE = {
    "updates",
    "seconds",
    "patience",
    "valid_every",
    "tensorboard",
    "device",
    "precision",
    "threads",
    *PATHS,
}


def resume(named: TaskLike, choices: Layer, place: Workplace) -> None:
    folder, code, log = place.folder, place.code, place.log
    if not (folder.holds_run() or folder.awaits_successor()):
        raise InputError(f"{folder.path}: no run to resume; check the path, or omit --resume")
    with folder.locked():
        manifest = folder.read_manifest()
        settings = _resumed_settings(folder, manifest, choices, code)
        with progress(log, "reading the examples"):
            task, hardware = find_task(named, settings), check_machine(settings, place.group)
        renamed = task.kind != "file" and task.name != manifest.task
        if task.kind != manifest.task_kind or renamed:
            raise InputError(f"{folder.path}: a run of {manifest.task}, not of {task.name}")
        spent = settings.spent(manifest.updates, manifest.seconds)
        extended = manifest.is_extended_by(settings)
        if (
            folder.is_finished(manifest)
            and (place.is_part or folder.is_calibrated())
            and not extended
        ):
            log.print("the run is finished; to train on, give more --updates or --seconds")
            return
        if spent >= 1 and not manifest.finished:
            raise InputError(f"{folder.path}: has already used up that budget; give a larger one")
        if manifest.updates:
            read_checkpoint(folder, "last")  # Without it, training would start again in silence.
        dataset = same_dataset(task, settings, place, manifest)
        model = checked_model(settings, dataset, code)
        if extended and folder.has_checkpoint("last"):
            rewind(folder, log)
        if hardware not in manifest.hardware.split("; "):
            manifest = replace(manifest, hardware=f"{manifest.hardware}; {hardware}")
        inputs = tuple(dict.fromkeys([*manifest.inputs, *place.inputs]))  # They may have moved.
        manifest = replace(manifest, settings=settings, finished=False, inputs=inputs)
        train_in(place, manifest, dataset, model, trial_dataset(task, manifest, place))


def _resumed_settings(
    folder: RunFolder, manifest: Manifest, choices: Layer, code: UserCode
) -> Settings:
    # A user's code may have moved too, so its saved name stands.
    kept = {name: choices[name] for name in choices if not getattr(code, name, None)}
    settings = with_absolute_paths(manifest.settings.changed(kept))
    if (settings.updates, settings.seconds) != (
        manifest.settings.updates,
        manifest.settings.seconds,
    ):
        settings = settings.changed({"patience": kept.get("patience")})  # A given budget is spent.
    family_of(settings)
    for name in sorted(kept.keys() - MAY_CHANGE):
        if (old := getattr(manifest.settings, name)) != getattr(settings, name):
            raise InputError(
                f"{folder.path}: was begun with {name} {old}, which cannot change on resuming; "
                "omit that setting, or train into another folder"
            )
    return settings
