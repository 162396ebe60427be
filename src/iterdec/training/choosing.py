"""From a plan's candidates to the one that is trained, with its data and any found steps."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import Example, direct
from iterdec.core.task import DISCOVERED, Discovered, Task
from iterdec.core.terminal import printable, progress
from iterdec.discovery import Discovery, describe, discover, looks_compositional
from iterdec.loop.step_model import StepModel
from iterdec.models.devices import find_device
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest, SavedChoices
from iterdec.tasks.splits import Splits
from iterdec.training.dataset import Dataset, prepare, split
from iterdec.training.fit import Context, fit_inner, new_manifest
from iterdec.training.networks import load_networks
from iterdec.training.plan import Candidate, after_discovery

MAX_WORDS = 100_000
"""For a new run. Each word adds to the time of an update, and 1.5 kB to each checkpoint."""
SUGGESTION = (
    f"note: parts of these sources look like sources themselves; --scheme {DISCOVERED} may "
    "find steps that hold on longer ones"
)


def choose(
    candidates: Sequence[Candidate], asked: SavedChoices, folder: RunFolder, context: Context
) -> tuple[Candidate, Dataset]:
    chosen, log = candidates[0], context.log
    task, settings = chosen.task, chosen.settings
    splits = split(task, settings, log)
    if settings.scheme == DISCOVERED:
        with folder.locked():
            folder.write_choices(asked)
            found, record = _find_steps(splits, settings, folder, context)
        for line in describe(found, settings.notation):
            log.print(printable(line))
        chosen = after_discovery(chosen, found)
        if chosen.settings.hold_out != settings.hold_out:  # One step from few rows needs them all.
            splits = split(task, chosen.settings, log)
        splits = splits.traced(found.traces(splits.train, task.added), record)
    may_have_steps = task.pairs and "scheme" not in asked.choices and settings.notation.is_plain
    if may_have_steps and not log.quiet and looks_compositional(splits.train):
        log.print(SUGGESTION)
    dataset = prepare(task, chosen.settings, splits, log)
    if (words := len(dataset.vocabulary.words)) > MAX_WORDS:
        raise InputError(
            f"{task.name}: {words:,} different words, over the limit of {MAX_WORDS:,}; "
            "use --tokens characters, or fewer --examples"
        )
    return chosen, dataset


def without_test_rows(
    dataset: Dataset, manifest: Manifest, fold: RunFolder, folder: RunFolder, context: Context
) -> tuple[Dataset, Manifest]:
    """For a run that trains on every row, the model in `fold` that gives its test score."""
    task, settings = dataset.task, manifest.settings.changed({"hold_out": "random"})
    splits = split(task, settings)
    if manifest.discovered and fold.holds_run():
        splits = splits.traced(fold.read_traces(), manifest.discovered)
    elif manifest.discovered:  # Steps that were fitted on its test rows would flatter it.
        found, record = _find_steps(splits, settings, folder, context)
        splits = splits.traced(found.traces(splits.train), record)
    dataset = prepare(task, settings, splits)
    return dataset, replace(manifest, settings=settings, data=dataset.data)


def _find_steps(
    splits: Splits, settings: Settings, folder: RunFolder, context: Context
) -> tuple[Discovery, Discovered]:
    """Discovery sees the sources and answers of the training split, and nothing else."""
    pairs = [Example(one.source, one.answer, line=one.line) for one in splits.train]
    began, learn = time.perf_counter(), partial(_learn, folder, settings)
    try:
        with progress(context.log, "finding steps") as show:
            found = discover(pairs, learn, settings.seed, lambda text: show(description=text))
    except KeyboardInterrupt:
        context.log.print("stopped while finding steps; continue with --resume")
        raise
    return found, Discovered(found.pairs, found.explained, round(time.perf_counter() - began, 2))


def _learn(run: RunFolder, outer: Settings, examples: Sequence[Example], updates: int) -> StepModel:
    """Train a model of single steps in a folder of its own, so that it can be resumed or reused."""
    name = hashlib.sha256(repr((examples, updates, outer.seed)).encode()).hexdigest()[:16]
    run.make(run.work)
    run.work.make(folder := RunFolder(run.work.path / name))
    # Every step is wanted for training, so the one that is set aside is nominal.
    task = Task(name, "single steps", {"direct": direct()}, examples, tests={"test": examples[:1]})
    shared = outer.model_dump(include={"seed", "device", "threads"})
    settings = Settings(scheme="direct", updates=updates, valid_examples=1, **shared)
    dataset = prepare(task, settings)
    fit_inner(dataset, new_manifest(dataset, settings), folder, UserCode())
    device = find_device(settings.device)
    return load_networks(folder, "last", UserCode(), device, settings.threads)[0][0]
