"""Begin or replace the run in a folder."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from iterdec.core.alphabet import alphabet_of
from iterdec.core.errors import InputError
from iterdec.core.settings import GENERATED, IN_PYTHON, OFFICIAL, Settings
from iterdec.core.steps import Example, Feedback
from iterdec.core.task import Task
from iterdec.core.version import __version__
from iterdec.models.arithmetic import computing_on
from iterdec.models.build import build_model
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.interface import Model
from iterdec.models.user_code import UserCode, try_out
from iterdec.runs.folder import CONTENTS, RunFolder
from iterdec.runs.ledger import in_the_way
from iterdec.runs.records import Discovered, Manifest
from iterdec.tasks import TaskLike, find_task
from iterdec.training.dataset import Dataset, prepare
from iterdec.training.processes import ProcessGroup
from iterdec.training.stages import Workplace, train_in, trial_dataset
from iterdec.training.tensorboard import require_tensorboard
from iterdec.training.trainer import Trainer

PATHS = ("data", "valid", "test", "start_from")
MAX_WORDS = 100_000
"""For a new run. Each word adds to the time of an update, and 1.5 kB to each checkpoint."""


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
        alphabet=alphabet_of(dataset.splits.train, settings) if task.kind == "file" else None,
    )
    if settings.ensemble > 1 or manifest.has_trial:
        manifest = replace(manifest, parts=f"models-{secrets.token_hex(4)}")
    trial = trial_dataset(task, manifest, place)
    with folder.locked():
        check_free(folder, overwrite)  # Another process may have come while the data was made.
        if folder.holds_run():
            folder.make(folder.successor)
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
    if not manifest.data.shared:  # Formats 1 and 2 left such rows out.
        task = replace(task, is_used_whole=False)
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
    if overwrite or not holds_run:
        for name in folder.ledger.others(CONTENTS):
            raise in_the_way(folder.path, name)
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
