"""Discovery as training calls it: on a split's training rows, with a network where it wants one."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from rich.console import Console

from iterdec.core.settings import Settings
from iterdec.core.steps import MAX_TOKENS, Example, direct
from iterdec.core.task import Discovered, Task
from iterdec.core.terminal import progress
from iterdec.discovery import Discovery, discover
from iterdec.loop.step_model import StepModel
from iterdec.models.devices import find_device
from iterdec.models.families import family_of
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.tasks.splits import Splits
from iterdec.training.dataset import prepare
from iterdec.training.fit import fit_inner, new_manifest
from iterdec.training.networks import load_networks

MADE_UP_TOKENS, MOST_MADE_UP = 250, 500_000
"""In the inputs of made-up steps: for each update of the budget, and in all."""


def find_steps(
    task: Task, settings: Settings, splits: Splits, run: RunFolder, log: Console, is_asked: bool
) -> tuple[Discovery, Splits]:
    """Discovery sees the sources and answers of the training split, and nothing else."""
    pairs = [Example(one.source, one.answer, line=one.line) for one in splits.train]
    began, learn = time.perf_counter(), partial(_learn, run, settings)
    with progress(log, "finding steps") as show:
        found = discover(pairs, learn, settings.seed, lambda text: show(description=text), is_asked)
    record = Discovered(found.pairs, found.explained, round(time.perf_counter() - began, 2))
    traces = found.traces(pairs, task.added)
    if settings.augment:
        with progress(log, "making up sources"):
            traces += list(_made_up(found, task, settings, splits.traced(traces, record)))
    return found, splits.traced(traces, record)


def _made_up(found: Discovery, task: Task, settings: Settings, splits: Splits) -> Iterator[Example]:
    """No source that the run was given is made up, and no held-out one is passed through."""
    given = {one.source for one in chain(splits.pairs, splits.valid, *splits.tests.values())}
    barred = splits.held_out_sources().union(task.added)  # A correction may be against the rules.
    longest = min(settings.skip_longer or MAX_TOKENS, family_of(settings).longest)
    room = min(MADE_UP_TOKENS * (settings.updates or found.updates), MOST_MADE_UP)
    for one in found.made_up(settings.seed):
        if (room := room - sum(map(len, (one.source, *one.outputs[:-1])))) < 0:
            return
        if (
            one.source not in given
            and barred.isdisjoint(one.outputs[:-1])
            and one.length <= longest
        ):
            yield one


def _learn(run: RunFolder, outer: Settings, examples: Sequence[Example], updates: int) -> StepModel:
    """Train a model of single steps in a folder of its own, so that it can be resumed or reused."""
    # Every step is wanted for training, so the one that is set aside is nominal.
    task = Task("steps", "", {"direct": direct()}, examples, tests={"test": examples[:1]})
    shared = outer.model_dump(include={"seed", "device", "threads"})
    settings = Settings(scheme="direct", updates=updates, valid_examples=1, **shared)
    dataset = prepare(task, settings)
    manifest = new_manifest(dataset, settings)
    fit_inner(dataset, manifest, folder := run.make_trial(manifest), UserCode())
    device = find_device(settings.device)
    return load_networks(folder, "last", UserCode(), device, settings.threads)[0][0]
