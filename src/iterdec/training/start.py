"""Begin, resume or replace the run in a folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from iterdec.devices import describe_hardware, find_device, using_threads
from iterdec.errors import InputError
from iterdec.runs.folder import RunFolder, vocabulary_digest
from iterdec.runs.records import Manifest
from iterdec.settings import GENERATED, OFFICIAL, Settings
from iterdec.tasks.task import Task
from iterdec.terminal import printable
from iterdec.training.loop import Trainer
from iterdec.training.material import Material, prepare
from iterdec.version import __version__

# `data` may change because a folder can move; the examples in it are checked instead.
MAY_CHANGE = {"updates", "seconds", "valid_every", "device", "threads", "data"}


def begin(task: Task, settings: Settings, folder: RunFolder, overwrite: bool, log: Console) -> None:
    settings = _completed(task, settings)
    hardware = describe_hardware(find_device(settings.device), settings.threads)
    _check_free(folder, overwrite)
    material = prepare(task, settings)
    manifest = Manifest(
        version=__version__,
        task=task.name,
        settings=settings,
        feedback=task.scheme(settings.scheme).feedback,
        vocabulary_sha256=vocabulary_digest(material.vocabulary),
        examples=len(material.fingerprints),
        steps=len(material.steps),
        hardware=hardware,
    )
    with folder.locked():
        _check_free(folder, overwrite)  # Another process may have come while the data was made.
        folder.clear()
        _train(folder, manifest, material, log)


def resume(task: Task, changes: Mapping[str, object], folder: RunFolder, log: Console) -> None:
    if not folder.holds_run():
        raise InputError(f"{folder.path}: no run to resume; check the path, or omit --resume")
    with folder.locked():
        manifest = folder.read_manifest()
        if manifest.task != task.name:
            raise InputError(f"{folder.path}: a run of {manifest.task}, not of {task.name}")
        settings = _completed(task, manifest.settings.changed(changes))
        for name in changes.keys() - MAY_CHANGE:
            if (old := getattr(manifest.settings, name)) != getattr(settings, name):
                raise InputError(
                    f"{folder.path}: was begun with {name} {old}, which cannot change on resuming; "
                    "omit that setting, or train into another folder"
                )
        if settings.updates and settings.updates < manifest.updates:
            raise InputError(f"{folder.path}: already has {manifest.updates:,} updates; give more")
        hardware = describe_hardware(find_device(settings.device), settings.threads)
        spent = settings.spent(manifest.updates, manifest.seconds)
        extended = spent < manifest.settings.spent(manifest.updates, manifest.seconds)
        if manifest.finished and not extended:
            log.print("the run is finished; to train on, give more --updates or --seconds")
            return
        material = prepare(task, settings)
        if folder.has_checkpoint("last"):
            _check_same_data(folder, manifest, material)
            if extended:
                _rewind(folder, log)
        if hardware not in manifest.hardware.split("; "):
            manifest = replace(manifest, hardware=f"{manifest.hardware}; {hardware}")
        _train(folder, replace(manifest, settings=settings, finished=False), material, log)


def _completed(task: Task, settings: Settings) -> Settings:
    """With the scheme named, and a data folder that can be found from anywhere."""
    task.scheme(settings.scheme)
    data = settings.data
    data = data if data in (GENERATED, OFFICIAL) else str(Path(data).absolute())
    return settings.changed({"scheme": settings.scheme or task.default_scheme, "data": data})


def _check_free(folder: RunFolder, overwrite: bool) -> None:
    if folder.holds_run():
        if not overwrite:
            raise InputError(
                f"{folder.path}: already holds a run; pass --resume or --overwrite, "
                "or choose another --out"
            )
    elif folder.holds_other_files() and not overwrite:
        raise InputError(
            f"{folder.path}: holds other files; choose an empty --out, "
            "or pass --overwrite to put a run beside them"
        )


def _check_same_data(folder: RunFolder, manifest: Manifest, material: Material) -> None:
    same_words = vocabulary_digest(material.vocabulary) == manifest.vocabulary_sha256
    if not same_words or material.fingerprints != folder.read_fingerprints():
        raise InputError(
            f"{folder.path}: was begun on other training examples; pass the same --data, "
            "or train into another folder"
        )


def _rewind(folder: RunFolder, log: Console) -> None:
    """Undo the fall of the learning rate, so that a longer budget gives what it would at once."""
    if folder.read_checkpoint("last").position.decaying:
        plateau = folder.read_checkpoint("plateau")
        folder.write_checkpoint("last", plateau)
        log.print(f"going back to update {plateau.position.updates:,}, before the rate fell")


def _train(folder: RunFolder, manifest: Manifest, material: Material, log: Console) -> None:
    folder.write_manifest(manifest)
    folder.write_vocabulary(material.vocabulary)
    folder.write_fingerprints(material.fingerprints)
    settings = manifest.settings
    with using_threads(settings.threads):
        trainer = Trainer(folder, manifest, material, log)
        parameters = sum(value.numel() for value in trainer.model.parameters())
        log.print(
            f"{manifest.task}, {settings.scheme}: {manifest.examples:,} examples "
            f"({printable(settings.data)}), {manifest.steps:,} steps, "
            f"{len(material.vocabulary.words):,} words\n"
            f"{settings.model} model: {parameters:,} parameters, on {manifest.hardware}"
        )
        trainer.train()
