"""Train on from another run's weights, with new or corrected examples beside its old ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from boltons.iterutils import partition

from iterdec.core.errors import InputError, counted
from iterdec.core.notes import note
from iterdec.core.settings import IN_PYTHON, Layer, Settings, merged
from iterdec.core.steps import Example, Tokens
from iterdec.core.task import Task
from iterdec.models.interface import Model
from iterdec.runs.folder import EXAMPLES, RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks import TaskLike, find_task
from iterdec.training.checkpoints import read_checkpoint
from iterdec.training.choices import refuse_unused
from iterdec.training.recipes import FEW_ROWS

FIXED = """
    model scheme tokens target_tokens feedback joiner ensemble width layers feed_forward
    heads radius share_layers positions copy_decoder norm cell attention min_sources nested_tags
"""
"""The settings that the weights were made for."""
NOT_TAKEN = {"valid", "test", "examples", "patience", "device", "threads", "tensorboard"}
LEAST_UPDATES, SHARE_OF_UPDATES = 100, 0.1
NEW_SHARE, CORRECTED_SHARE = 0.5, 0.25
"""New and corrected rows are repeated until there are this many of them for each old one."""


def going_on(
    named: TaskLike, asked: Layer, out: RunFolder, saved: Layer | None = None
) -> tuple[Task, dict[str, object]]:
    """The task of old and new examples together, and the settings to train it with.

    `saved` holds the choices of the run in `out`, if that is being resumed.
    """
    choices = merged(saved or {}, asked)
    old = RunFolder(Path(str(choices["start_from"])))
    manifest = old.read_manifest()
    if out.path.resolve() == old.path.resolve():
        raise InputError(f"{out.path}: is the run to start from, which stays; choose another --out")
    if not all(one.has_checkpoint("best") for one in (old, *old.members(manifest))):
        raise InputError(f"{old.path}: lacks a checkpoint; continue it with train --resume")
    if asked.get("examples") or asked.get("hold_out", "none") != "none":
        raise InputError("--start-from keeps the old rows' split; omit --hold-out and --examples")
    choices = merged(_inherited(manifest), choices)
    settings = Settings().changed(choices)
    task = find_task(named, settings)
    _check_fits(old, manifest, task, settings)
    refuse_unused(task, settings, asked)
    assert isinstance(task.train, Sequence)
    if (kept := old.read_examples()) is None:
        raise InputError(
            f"{old.path}: has no {EXAMPLES}, so its held-out rows cannot be told from new ones; "
            "train a new run on the old and new rows together"
        )
    tests = old.read_tests()["test"] if manifest.keeps_tests else []
    parts, new = _with_new_rows([kept.train, kept.valid, tests], task.train)
    note(f"going on from {old.path} with {counted(len(new), 'new or corrected row')}")
    # Held-out rows must be ones that the old weights never met, so the old split stands.
    given = {
        name: part
        for name, part in zip(("valid", "test"), parts[1:], strict=True)
        if part and choices.get(name) in (None, IN_PYTHON)
    }
    known = {one.source for one in (*kept.train, *kept.valid, *tests)}
    corrected, added = partition(new, lambda one: one.source in known)
    task = replace(
        task,
        train=parts[0] + new,
        repeated=_repeats(corrected, CORRECTED_SHARE * len(parts[0]))
        + _repeats(added, NEW_SHARE * len(parts[0])),
        exceptions=[one.source for one in corrected],
        added=list(dict.fromkeys([*kept.added, *(one.source for one in new)])),
        given={**given, **task.given},
        words=old.read_vocabulary(manifest).words,
    )
    return task, merged(choices, dict.fromkeys(given, IN_PYTHON), {"hold_out": "none"})


def take_weights(model: Model, manifest: Manifest) -> None:
    """Give a new model the weights of the run that it starts from. New words keep their own."""
    assert manifest.settings.start_from is not None
    old = RunFolder(Path(manifest.settings.start_from))
    weights = read_checkpoint([old, *old.members(old.read_manifest())][manifest.member], "best")
    with torch.no_grad():
        for name, value in model.state_dict().items():
            saved = weights.weights[name]
            value[tuple(map(slice, saved.shape))] = saved


def met_before(settings: Settings) -> set[int]:
    """The fingerprints of what the weights were trained on before this run."""
    if settings.start_from is None:
        return set()
    return set(RunFolder(Path(settings.start_from)).read_fingerprints())


def _inherited(manifest: Manifest) -> Layer:
    """The old run's settings, with a short budget whose last weights are the ones to keep."""
    old = manifest.settings
    share = 1 if old.start_from else SHARE_OF_UPDATES
    updates = max(round(share * manifest.updates), LEAST_UPDATES)
    return merged(
        old.model_dump(exclude=NOT_TAKEN, exclude_none=True),
        {"updates": updates, "valid_every": 10**9, "warmup": 10, "schedule": "linear"},
        {"average": None, "cooldown": 0.0},
    )


def _check_fits(old: RunFolder, manifest: Manifest, task: Task, settings: Settings) -> None:
    if (manifest.task_kind, task.kind) != ("file", "file"):
        raise InputError(
            f"{old.path}: --start-from needs a run of your own file or list, and another of those"
        )
    for name in FIXED.split():
        if (before := getattr(manifest.settings, name)) != getattr(settings, name):
            raise InputError(f"{old.path}: has {name} {before}, which cannot change; omit it")
    if settings.notation != manifest.settings.notation:
        raise InputError(f"{old.path}: has other numbers of columns; give as many as it has")
    if settings.scheme == "steps" and task.pairs:
        raise InputError(f"{old.path}: was trained on traces; give the new rows their steps too")


def _with_new_rows(
    parts: list[list[Example]], rows: Sequence[Example]
) -> tuple[list[list[Example]], list[Example]]:
    """The training, validation and test rows without what `rows` correct, and those to learn."""
    known = _answers(one for part in parts for one in part)
    sources = {source for source, answers in _answers(rows).items() if answers != known.get(source)}
    new = [one for one in rows if one.source in sources]
    unseen = sorted(sources - known.keys())
    parts = [[one for one in part if one.source not in sources] for part in parts]
    if len(unseen) < FEW_ROWS:
        return parts, new
    tested = set(Random("test").sample(unseen, len(unseen) // 10))
    parts[2] += [one for one in new if one.source in tested]
    return parts, [one for one in new if one.source not in tested]


def _answers(rows: Iterable[Example]) -> dict[Tokens, set[object]]:
    """A source may have several, and keeps those that the new rows give it."""
    answers: dict[Tokens, set[object]] = defaultdict(set)
    for row in rows:
        answers[row.source] |= {(one.answer, one.outputs) for one in (row, *row.alternatives)}
    return answers


def _repeats(rows: list[Example], total: float) -> list[Example]:
    return rows * (round(total / max(len(rows), 1)) - 1)
