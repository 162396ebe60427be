"""Train on from another run's weights, with new or corrected examples beside its old ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random

from boltons.iterutils import partition

from iterdec.core.errors import InputError, counted
from iterdec.core.notes import note
from iterdec.core.settings import IN_PYTHON, Settings
from iterdec.core.steps import Example, Tokens
from iterdec.core.task import Task
from iterdec.runs.folder import EXAMPLES, RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks.files import FileTask
from iterdec.tasks.groups import group_sources
from iterdec.tasks.splits import LEAST_TO_TEST

FIXED = """
    model scheme tokens target_tokens feedback joiner ensemble width layers feed_forward
    heads radius share_layers positions copy_decoder norm cell attention min_sources nested_tags
    decompose
"""
"""The settings that the weights were made for."""
NEW_SHARE, CORRECTED_SHARE = 0.5, 0.25
"""New and corrected rows are repeated until there are this many of them for each old one."""


def with_earlier_rows(task: Task, settings: Settings) -> Task:
    """The task of the new examples together with those of the run that it starts from."""
    old = RunFolder(Path(str(settings.start_from)))
    manifest = old.read_manifest()
    if not all(one.has_checkpoint("best") for one in (old, *old.members(manifest))):
        raise InputError(f"{old.path}: lacks a checkpoint; continue it with train --resume")
    _check_fits(old, manifest, task, settings)
    assert isinstance(task.train, Sequence)
    if isinstance(task, FileTask) and settings.notation.answer == "words":
        task.spacing.note_loss(task.name)
    if (kept := old.read_examples()) is None:
        raise InputError(
            f"{old.path}: has no {EXAMPLES}, so its held-out rows cannot be told from new ones; "
            "train a new run on the old and new rows together"
        )
    tests = old.read_tests()["test"] if manifest.keeps_tests else []
    rows = task.train
    if (alphabet := old.read_alphabet(manifest)) and alphabet.recased:
        rows = [replace(one, source=alphabet.read(one.source)) for one in rows]
    parts, new = _with_new_rows([kept.train, kept.valid, tests], rows)
    known = {one.source for one in (*kept.train, *kept.valid, *tests)}
    if settings.test in (None, IN_PYTHON) and "test" not in task.given:
        tested = _to_test(new, [*chain(*parts)], known, settings.grouped)
        held, new = partition(new, lambda one: one.source in tested)
        parts[2] += held
    note(f"going on from {old.path} with {counted(len(new), 'new or corrected row')}")
    # Held-out rows must be ones that the old weights never met, so the old split stands.
    given = {
        name: part
        for name, part in zip(("valid", "test"), parts[1:], strict=True)
        if part and getattr(settings, name) in (None, IN_PYTHON)
    }
    corrected, added = partition(new, lambda one: one.source in known)
    return replace(
        task,
        train=parts[0] + new,
        repeated=_repeats(corrected, CORRECTED_SHARE * len(parts[0]))
        + _repeats(added, NEW_SHARE * len(parts[0])),
        exceptions=[one.source for one in corrected],
        added=list(dict.fromkeys([*kept.added, *(one.source for one in new)])),
        new_rows=rows,
        given={**given, **task.given},
        words=old.read_vocabulary(manifest).words,
    )


def earlier_fingerprints(settings: Settings) -> set[int]:
    """Of what the weights were trained on before this run."""
    if settings.start_from is None:
        return set()
    return set(RunFolder(Path(settings.start_from)).read_fingerprints())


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
    """The training, validation and test rows without what `rows` correct, and the new ones."""
    known = _answers(one for part in parts for one in part)
    sources = {source for source, answers in _answers(rows).items() if answers != known.get(source)}
    parts = [[one for one in part if one.source not in sources] for part in parts]
    return parts, [one for one in rows if one.source in sources]


def _to_test(
    new: list[Example], old: list[Example], known: set[Tokens], grouped: bool
) -> set[Tokens]:
    """A tenth of the new sources, if there are enough. None is about a word that an old one is."""
    if len(unseen := {one.source for one in new} - known) < LEAST_TO_TEST:
        return set()
    groups = group_sources(old + new) if grouped else [[source] for source in unseen]
    groups = sorted(filter(unseen.issuperset, groups))
    return set(chain(*Random("test").sample(groups, len(groups) // 10)))


def _answers(rows: Iterable[Example]) -> dict[Tokens, set[object]]:
    """A source may have several, and keeps those that the new rows give it."""
    answers: dict[Tokens, set[object]] = defaultdict(set)
    for row in rows:
        answers[row.source] |= {(one.answer, one.outputs) for one in (row, *row.alternatives)}
    return answers


def _repeats(rows: list[Example], total: float) -> list[Example]:
    return rows * (round(total / max(len(rows), 1)) - 1)
