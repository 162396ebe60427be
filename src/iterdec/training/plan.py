"""The one place where settings are chosen: from a task and a user's choices to candidates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from iterdec.core.errors import InputError
from iterdec.core.settings import IN_PYTHON, Origin, Overrides, Settings, merged
from iterdec.core.task import Task
from iterdec.discovery import Discovery
from iterdec.models.families import FAMILIES, family_of, readers_of, uses
from iterdec.models.families.family import FEW_ROWS, Pairs
from iterdec.runs.folder import RunFolder
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.tokens import has_new_words, tokens_for
from iterdec.training.fine_tuning import with_earlier_rows
from iterdec.training.presets import find_preset
from iterdec.training.unseen import PRIVATE_SOURCES

BUDGETS = {"updates", "seconds"}
FILE_SETTINGS = ("tokens", "target_tokens", "feature_column", "feedback", "joiner")
FOR_FILES = {"radius": 8}
"""Users' text is often laid out by position, as dates are, so attention tells more of it apart."""
NOT_INHERITED = {"valid", "test", "examples", "patience", "device", "threads", "tensorboard"}
LEAST_UPDATES, SHARE_OF_UPDATES = 100, 0.1
"""For a run that starts from another."""


@dataclass(frozen=True)
class Candidate:
    """One way to train: the task as it is read, and its settings by where they come from."""

    task: Task
    preset: str
    overrides: Mapping[Origin, Overrides]

    @cached_property
    def settings(self) -> Settings:
        return Settings().changed(*(self.overrides.get(one, {}) for one in get_args(Origin)))

    @property
    def origins(self) -> dict[str, Origin]:
        """Of each setting that was not left at its default."""
        found = {name: one for one in get_args(Origin) for name in self.overrides.get(one, {})}
        return {
            name: one for name, one in found.items() if getattr(self.settings, name) is not None
        }

    def laid(self, origin: Origin, overrides: Overrides) -> "Candidate":
        together = merged(self.overrides.get(origin, {}), overrides)
        return replace(self, overrides={**self.overrides, origin: together})


def plan(named: TaskLike, choices: Overrides, preset: str = "fast") -> list[Candidate]:
    """The ways to train that agree with a user's choices, the likeliest first."""
    earlier = _inherited(choices) if choices.get("start_from") else {}
    known = Settings().changed(find_preset(preset), earlier, choices)
    family_of(known)
    task = read(named, known)
    task.scheme(known.scheme)
    if tokens := {} if "tokens" in {*earlier, *choices} else tokens_for(task, known):
        task = read(named, known.changed(tokens))
    if earlier:
        earlier = merged(earlier, dict.fromkeys(task.given, IN_PYTHON))
    base = Candidate(task, preset, {"pairs": tokens, "earlier run": earlier, "user": choices})
    candidates = _in_one_step(base) if known.scheme in (None, "direct") else [_completed(base)]
    for one in candidates:
        _refuse_unused(one)
    return candidates


def resolve(named: TaskLike, preset: str, choices: Overrides) -> tuple[Task, Settings]:
    """The likeliest candidate, for a caller that trains none."""
    first = plan(named, choices, preset)[0]
    return first.task, first.settings


def read(named: TaskLike, settings: Settings) -> Task:
    task = find_task(named, settings)
    return with_earlier_rows(task, settings) if settings.start_from else task


def after_discovery(candidate: Candidate, found: Discovery) -> Candidate:
    """With what the steps that were found call for, or else with the settings for one step."""
    if not found.found:
        return _in_one_step(candidate)[0]
    chosen = {"updates": found.updates, **family_of(candidate.settings).for_found_steps}
    if found.from_left and candidate.settings.augment:
        chosen["redraw"] = 0.5
    return candidate.laid("steps", chosen) if candidate.preset == "fast" else candidate


def _in_one_step(base: Candidate) -> list[Candidate]:
    """For a user's pairs, each family that suits them, with its settings for them."""
    examples, choices, settings = base.task.pairs, base.overrides["user"], base.settings
    if not examples or base.preset != "fast" or settings.start_from:
        return [_completed(base)]
    is_new = len(examples) < FEW_ROWS and has_new_words(examples)
    pairs = Pairs(examples, settings, bool(BUDGETS & choices.keys()), is_new)
    suited = [name for name, family in FAMILIES.items() if family.suits(pairs)]
    models = [name for name in suited if all(uses(name, one) for one in choices)] or suited[-1:]
    return [
        _completed(_for_pairs(base.laid("pairs", {"model": model}), pairs))
        for model in ([settings.model] if "model" in choices else models)
    ]


def _for_pairs(candidate: Candidate, pairs: Pairs) -> Candidate:
    chosen = dict(family_of(candidate.settings).for_pairs(pairs))
    if pairs.transcribes or not pairs.settings.augment:
        chosen.pop("redraw", None)
    if len(pairs.examples) < FEW_ROWS and not pairs.has_budget:
        chosen["hold_out"] = "none"
    settings = candidate.laid("pairs", chosen).settings
    # A user's budget is spent in full, and rows that are trained on cannot show a gain.
    if pairs.has_budget or (settings.hold_out == "none" and not settings.valid):
        chosen.pop("patience", None)
    return candidate.laid("pairs", chosen)


def _completed(candidate: Candidate) -> Candidate:
    """With the defaults of its model, its task and its preset."""
    task, preset = candidate.task, find_preset(candidate.preset)
    known = replace(candidate, overrides={**candidate.overrides, "preset": preset}).settings
    family, scheme = family_of(known), known.scheme or task.default_scheme
    cannot_copy = {} if family.copies or known.copy_decoder else {"unknown_rate": 0.0}
    overrides: dict[Origin, Overrides] = {
        "family": merged(family.defaults, cannot_copy),  # It could not write a hidden word.
        "task": merged(FOR_FILES if task.kind == "file" else {}, task.settings, {"scheme": scheme}),
        "preset": merged(
            {name: value for name, value in preset.items() if uses(known.model, name)},
            {} if known.augment else {"redraw": 0.0},
            task.paper.get(scheme, {}) if candidate.preset == "paper" else {},
        ),
    }
    candidate = replace(candidate, overrides={**candidate.overrides, **overrides})
    if task.kind == "file" and known.tokens == "words" and candidate.settings.unknown_rate:
        return candidate.laid("task", {"min_sources": PRIVATE_SOURCES})
    return candidate


def _inherited(choices: Overrides) -> Overrides:
    """The earlier run's settings, with a short budget whose last weights are the ones to keep."""
    if choices.get("examples") or choices.get("hold_out", "none") != "none":
        raise InputError("--start-from keeps the old rows' split; omit --hold-out and --examples")
    manifest = RunFolder(Path(str(choices["start_from"]))).read_manifest()
    share = 1 if manifest.settings.start_from else SHARE_OF_UPDATES
    return merged(
        manifest.settings.model_dump(exclude=NOT_INHERITED, exclude_none=True),
        {"updates": max(round(share * manifest.updates), LEAST_UPDATES), "valid_every": 10**9},
        {"warmup": 10, "schedule": "linear", "cooldown": 0.0, "average": None, "hold_out": "none"},
    )


def _refuse_unused(candidate: Candidate) -> None:
    """A choice that would change nothing is a misunderstanding, and may spoil an experiment."""
    task, settings = candidate.task, candidate.settings
    usual = Settings().changed(candidate.overrides["task"])
    for name in candidate.overrides["user"]:
        if getattr(settings, name) == getattr(usual, name):
            continue
        if not uses(settings.model, name):
            raise InputError(
                f"{name} is a setting of --model {' or '.join(readers_of(name))}, "
                f"not of {settings.model}; change the model or omit it"
            )
        if name == "augment" and task.augment is None and task.kind != "file":
            raise InputError(f"{task.name} has no augmentation to turn off; omit that setting")
        if name == "min_sources" and not settings.unknown_rate:
            raise InputError("min_sources needs a model that copies, and an unknown_rate above 0")
        if name in FILE_SETTINGS and task.kind != "file":
            raise InputError(f"{name} is a setting for data files; {task.name} has its own")
    if settings.cooldown and settings.schedule == "linear":
        raise InputError("linear falls by itself; a cooldown needs --schedule flat or inverse-sqrt")
    if settings.notation.source_columns > 1 and task.kind != "file":
        raise InputError(f"{task.name} has one source; give --source-column once")
    if settings.scheme == "steps" and settings.notation.source != settings.notation.answer:
        raise InputError("a trace's outputs become inputs, so both need the same tokens")
