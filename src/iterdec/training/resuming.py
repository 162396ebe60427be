"""What must be as it was for a run to be resumed."""

from dataclasses import replace

from rich.console import Console

from iterdec.core.errors import InputError
from iterdec.core.settings import PATHS, Overrides, Settings
from iterdec.core.task import Task
from iterdec.models.families import family_of
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.training.dataset import Dataset, prepare, split

# Paths may change because files can move; the training steps are compared instead.
MAY_CHANGE = {
    *("updates", "seconds", "patience", "valid_every"),
    *("tensorboard", "device", "precision", "threads", *PATHS),
}


def resumed_settings(
    folder: RunFolder, manifest: Manifest, choices: Overrides, code: UserCode
) -> Settings:
    # A user's code may have moved too, so its saved name stands.
    kept = {name: choices[name] for name in choices if not getattr(code, name, None)}
    if manifest.seconds_asked and kept.get("seconds") == manifest.seconds_asked:
        del kept["seconds"]
    saved, settings = manifest.settings, manifest.settings.changed(kept)
    if (settings.updates, settings.seconds) != (saved.updates, saved.seconds):
        settings = settings.changed({"patience": kept.get("patience")})  # A given budget is spent.
    family_of(settings)
    for name in sorted(kept.keys() - MAY_CHANGE):
        if (old := getattr(saved, name)) != getattr(settings, name):
            raise InputError(
                f"{folder.path}: was begun with {name} {old}, which cannot change on resuming; "
                "omit that setting, or train into another folder"
            )
    return settings


def same_dataset(task: Task, manifest: Manifest, folder: RunFolder, log: Console) -> Dataset:
    if not manifest.data.shared:  # Formats 1 and 2 left such rows out.
        task = replace(task, is_used_whole=False)
    splits = split(task, manifest.settings, log)
    if manifest.discovered:
        splits = splits.traced(folder.in_training.read_traces(), manifest.discovered)
    dataset = prepare(task, manifest.settings, splits, log)
    if replace(dataset.data, name=manifest.data.name) != manifest.data:
        raise InputError(
            f"{folder.path}: was begun on other training or validation examples, or other steps; "
            "pass the same data, or train into another folder"
        )
    return dataset
