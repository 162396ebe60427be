"""The one place where settings are chosen: from a task and a user's choices to candidates."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from boltons.iterutils import unique

from iterdec.core.errors import InputError
from iterdec.core.settings import IN_PYTHON, Origin, Overrides, Settings, merged
from iterdec.core.task import DISCOVERED, Task
from iterdec.discovery import Discovery
from iterdec.models.families import FAMILIES, family_of, readers_of, uses
from iterdec.models.families.family import Pairs, are_few
from iterdec.runs.folder import RunFolder
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.groups import may_be_classes
from iterdec.tasks.splits import LEAST_TO_TEST
from iterdec.tasks.tokens import ways_to_split
from iterdec.training.fine_tuning import with_earlier_rows
from iterdec.training.presets import find_preset
from iterdec.training.unseen import PRIVATE_SOURCES

BUDGETS = {"updates", "seconds"}
READING = ("tokens", "target_tokens", "decompose", "feature_column", "feedback", "joiner")
"""The settings that only a data file takes."""
FOR_FILES = {"radius": 8}
"""Users' text is often laid out by position, as dates are, so attention tells more of it apart."""
LONGEST = 0.125
"""The share of validation that shows whether a candidate holds on sources longer than it saw."""
GLANCE = 2
"""Rounds of search for a program, beside steps that were found."""
NOT_INHERITED = {"valid", "test", "examples", "patience", "device", "threads", "tensorboard"}
LEAST_UPDATES, SHARE_OF_UPDATES = 100, 0.1
"""For a run that starts from another."""


@dataclass(frozen=True)
class Candidate:
    """One way to train: the task as it is read, and its settings by where they come from."""

    task: Task
    preset: str
    overrides: Mapping[Origin, Overrides]
    searches: bool = False
    """Whether it is to be trained only if discovery finds steps."""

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

    @property
    def flags(self) -> str:
        """Those that leave nothing to choose; empty unless the task is a user's pairs."""
        settings = self.settings
        if not self.task.pairs or settings.start_from or self.preset != "fast":
            return ""
        flags = [f"--scheme {settings.scheme}", f"--tokens {settings.tokens}"]
        flags += [f"--target-tokens {settings.target_tokens}"] * bool(settings.target_tokens)
        flags += ["--decompose"] * settings.decompose + [f"--model {settings.model}"]
        flags += [f"--rounds {settings.rounds}"] * uses(settings.model, "rounds")
        if settings.scheme == DISCOVERED:
            flags += [f"--valid-longest {settings.valid_longest}"] * bool(settings.valid_longest)
        elif settings.redraw:
            flags.append(f"--redraw {settings.redraw}")
        return " ".join(flags + ["--no-augment"] * (not settings.augment))

    def laid(self, origin: Origin, overrides: Overrides) -> "Candidate":
        together = merged(self.overrides.get(origin, {}), overrides)
        return replace(self, overrides={**self.overrides, origin: together})


def plan(named: TaskLike, choices: Overrides, preset: str = "fast") -> list[Candidate]:
    """The ways to train that agree with a user's choices. Of one step, the likeliest come first."""
    # A flag such as --decompose can make two ways the same, and their trials would share a folder.
    return unique(_candidates(named, choices, preset), lambda one: (one.settings, one.searches))


def resolve(named: TaskLike, preset: str, choices: Overrides) -> tuple[Task, Settings]:
    """The likeliest candidate, for a caller that trains none."""
    first = next(_candidates(named, choices, preset))
    return first.task, first.settings


def for_export(named: TaskLike, choices: Overrides) -> tuple[Task, Settings]:
    """Other toolkits do not cross-validate, so rows are held out wherever there are enough."""
    task, settings = resolve(named, "fast", choices)
    if not are_few(task.pairs, LEAST_TO_TEST) and "hold_out" not in choices:
        return task, settings.changed({"hold_out": "random"})
    return task, settings


def read(named: TaskLike, settings: Settings) -> Task:
    task = find_task(named, settings)
    return with_earlier_rows(task, settings) if settings.start_from else task


def after_discovery(candidate: Candidate, found: Discovery) -> Candidate:
    """With what the steps that were found call for."""
    if not found.found or candidate.preset != "fast":
        return candidate
    chosen = {"updates": found.updates, **family_of(candidate.settings).for_found_steps}
    redraws = found.from_left and candidate.settings.augment
    return candidate.laid("steps", chosen | ({"redraw": 0.5} if redraws else {}))


def for_a_race(candidate: Candidate) -> Candidate:
    """A candidate with steps, validated on the same rows as those without."""
    return candidate.laid("pairs", {"valid_longest": LONGEST})


def for_a_glance(candidates: list[Candidate]) -> list[Candidate]:
    """Where steps explain the pairs, a search for a program is short. A translation gets none."""
    return [
        one.laid("pairs", {"rounds": min(GLANCE, one.settings.rounds)})
        for one in candidates
        if any(set(row.source) & set(row.answer) for row in one.task.pairs)
    ]


def not_augmented(candidate: Candidate) -> Candidate | None:
    """The same with no made-up pairs, unless a flag or the steps decide that."""
    is_open = candidate.origins.get("redraw") == "pairs" and "augment" not in candidate.origins
    if not is_open or candidate.settings.scheme == DISCOVERED:
        return None
    return candidate.laid("pairs", {"augment": False, "redraw": 0.0})


def _candidates(named: TaskLike, choices: Overrides, preset: str) -> Iterator[Candidate]:
    earlier = _inherited(choices) if choices.get("start_from") else {}
    known = Settings().changed(find_preset(preset), earlier, choices)
    family_of(known)
    tasks = {known.notation: (task := read(named, known))}
    task.scheme(known.scheme)
    if earlier:
        earlier = merged(earlier, dict.fromkeys(task.given, IN_PYTHON))

    def reading(way: Overrides) -> Candidate:
        settings = known.changed(way, choices)
        if settings.notation not in tasks:
            tasks[settings.notation] = read(named, settings)
        overrides: dict[Origin, Overrides] = {"pairs": way, "earlier run": earlier, "user": choices}
        return Candidate(tasks[settings.notation], preset, overrides)

    ways = [{}] if "tokens" in {*earlier, *choices} else ways_to_split(task, known)
    if not task.pairs or preset != "fast" or earlier:
        yield _checked(only := _completed(reading(ways[0])))
        yield from [replace(only, searches=True)] * (known.scheme == DISCOVERED)
        return
    if known.hold_out == "longest":  # Other tokens would make other sources the longest.
        ways = [way for way in ways if way.get("tokens") == ways[0].get("tokens")]
    likeliest, *others = _in_one_step(reading(ways[0]))
    yield _checked(likeliest)
    for other in others:
        with suppress(InputError):  # Only the likeliest must work.
            yield _checked(other)
    for way in ways[1:]:
        with suppress(InputError):
            first, *rest = _in_one_step(reading(way))
            yield _checked(first)
            yield from (_checked(one) for one in rest if family_of(one.settings).is_searched)
    # A part's answer takes its place in the source, so both sides need the same tokens.
    for unit in dict.fromkeys(way.get("tokens", known.tokens) for way in ways):
        with suppress(InputError):
            base = reading({**ways[0], "tokens": unit, "target_tokens": None, "decompose": False})
            if known.scheme == DISCOVERED or (not known.scheme and base.settings.notation.is_plain):
                steps = base.laid("pairs", {"scheme": DISCOVERED, **_held_out(base)})
                yield replace(_checked(_completed(steps)), searches=True)


def _in_one_step(base: Candidate) -> Iterator[Candidate]:
    """Each family that suits a user's pairs, with its settings for them."""
    examples, choices, settings = base.task.pairs, base.overrides["user"], base.settings
    pairs = Pairs(examples, settings, bool(BUDGETS & choices.keys()))
    promises = {name: family.promise(pairs) for name, family in FAMILIES.items()}
    suited = sorted(filter(promises.get, promises), key=lambda name: -promises[name])
    models = [name for name in suited if all(uses(name, one) for one in choices)]
    models = models or [name for name in suited if not FAMILIES[name].is_searched][-1:]
    # Cross-validation of few rows has time for only the likeliest.
    models = models[:1] if are_few(examples) else models
    for model in [settings.model] if "model" in choices else models:
        candidate = base.laid(
            "pairs", {"model": model, "valid_longest": LONGEST, **_held_out(base)}
        )
        chosen, known = dict(family_of(candidate.settings).for_pairs(pairs)), candidate.settings
        if pairs.transcribes or not settings.augment:
            chosen.pop("redraw", None)
        if "schedule" in choices:
            chosen.pop("cooldown", None)
        # A user's budget is spent in full, and rows that are trained on cannot show a gain.
        if pairs.has_budget or (known.hold_out == "none" and not known.valid):
            chosen.pop("patience", None)
        yield _completed(candidate.laid("pairs", chosen))


def _held_out(base: Candidate) -> Overrides:
    """A model cannot spare one of few rows, or learn a name whose every spelling is held out."""
    pairs = base.task.pairs
    needs_all = are_few(pairs) or may_be_classes(pairs)
    return {"grouped": True} | ({"hold_out": "none"} if needs_all else {})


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


def _checked(candidate: Candidate) -> Candidate:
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
        makes_up = task.augment or task.kind == "file" or settings.scheme == DISCOVERED
        if name == "augment" and not makes_up:
            raise InputError(f"{task.name} has no augmentation to turn off; omit that setting")
        if name == "min_sources" and not settings.unknown_rate:
            raise InputError("min_sources needs a model that copies, and an unknown_rate above 0")
        if name in READING and task.kind != "file":
            raise InputError(f"{name} is a setting for data files; {task.name} has its own")
    if settings.cooldown and settings.schedule == "linear":
        raise InputError("linear falls by itself; a cooldown needs --schedule flat or inverse-sqrt")
    if settings.notation.source_columns > 1 and task.kind != "file":
        raise InputError(f"{task.name} has one source; give --source-column once")
    if settings.scheme == "steps" and settings.notation.source != settings.notation.answer:
        raise InputError("a trace's outputs become inputs, so both need the same tokens")
    if settings.decompose and (
        not task.pairs or settings.notation.source == settings.notation.answer == "words"
    ):
        raise InputError("--decompose is for pairs that are split into characters; omit it")
    return candidate
