"""A user's experiment, read from a TOML file."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from iterdec.core.errors import InputError, quoted, unknown_name
from iterdec.core.plugins import names_code
from iterdec.core.settings import GENERATED, OFFICIAL, Layer, Settings, merged
from iterdec.core.task import Task
from iterdec.experiments.cells import CODE_SETTINGS, FILE_SETTINGS, Scoring, check_scoring
from iterdec.experiments.experiment import Entry, Experiment, on_test, on_training_sample
from iterdec.files.config import from_toml
from iterdec.files.text import read_lines
from iterdec.models.families import FAMILIES, uses
from iterdec.tasks import TASKS, find_task
from iterdec.tasks.presets import PRESETS
from iterdec.training.choices import FOR_FILES

KEYS = ("tasks", "schemes", "models", "seeds", "settings", "model")
SET_ELSEWHERE = {
    "scheme": "list it under schemes",
    "seed": "list it under seeds",
    "device": "a cell takes a GPU where there is one",
    "threads": "a cell takes one thread; see --jobs",
}
SETTINGS = ("preset", *Scoring.model_fields, *Settings.model_fields)
FOR_BENCHMARKS = ("data", "test_data")
MOST_SEEDS = 1000


def read_grid(path: Path) -> Experiment:
    text = "\n".join(read_lines(path))
    with about(path):
        try:
            grid = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid TOML: {error}") from None
        for key in grid:
            if key not in KEYS:
                if key.replace("-", "_") in SETTINGS and key.replace("-", "_") not in SET_ELSEWHERE:
                    raise InputError(f"{key} is a setting; move it under [settings]")
                raise unknown_name("key", key, KEYS)
        entries = list(_entries(grid, path.absolute().parent))
        with about("seeds"):
            seeds = seed_list(grid["seeds"]) if "seeds" in grid else None
    title = f"Exact match in {path.name}, in %"
    return Experiment(path.stem, title, ("task", "scheme", "examples"), entries, seeds=seeds)


def seed_list(seeds: object) -> list[int]:
    """The seeds in a list, or that many from 0."""
    if type(seeds) is int:
        if not 1 <= seeds <= MOST_SEEDS:
            raise InputError(f"the number of seeds must be from 1 to {MOST_SEEDS:,}, not {seeds}")
        return list(range(seeds))
    numbers = seeds if isinstance(seeds, list) else []
    if not numbers or len({one for one in numbers if type(one) is int and one >= 0}) < len(numbers):
        raise InputError("expected a count such as 3, or different seeds such as [0, 1, 2]")
    return numbers


@contextmanager
def about(place: object) -> Iterator[None]:
    """Say in any error where it arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _entries(grid: Mapping[str, Any], home: Path) -> Iterator[Entry]:
    with about("[settings]"):
        shared = _settings(grid.get("settings", {}), home)
        if "model" in shared:
            raise InputError("model cannot be set here; list it under models")
    models, schemes = _models(grid, home), _names(grid, "schemes", [])
    known_schemes: dict[str, None] = {}
    used: set[str] = set()
    for label in _names(grid, "tasks", None):
        name = label if label in TASKS else _beside(home, label)
        for column, own in models.items():
            applied = {k: v for k, v in shared.items() if _applies(k, name, own["model"])}
            used |= applied.keys()
            layer = merged(applied, own)
            with about(f"task {quoted(label)}, model {quoted(column)}"):
                task, tests = _task_and_tests(name, layer)
            known_schemes |= dict.fromkeys(task.schemes)
            chosen = [scheme for scheme in schemes if scheme in task.schemes]
            if schemes and not chosen:
                error = unknown_name(f"{label} scheme", schemes[0], task.schemes)
                raise InputError(f"schemes: {error}")
            on_tests = [(test, on_test(test)) for test in tests]
            for scheme in chosen or [task.default_scheme]:
                for part, read in [("training sample", on_training_sample), *on_tests]:
                    settings = {**layer, "scheme": scheme}
                    yield Entry((label, scheme, part), column, name, settings, read)
    for scheme in schemes:
        if scheme not in known_schemes:
            raise InputError(f"schemes: {unknown_name('scheme', scheme, known_schemes)}")
    for key in sorted(shared.keys() - used):
        raise InputError(f"[settings]: {key} applies to none of these tasks and models; omit it")


def _names(grid: Mapping[str, Any], key: str, default: list[str] | None) -> list[str]:
    if key not in grid and default is not None:
        return default
    names = grid.get(key)
    if not (isinstance(names, list) and names and all(isinstance(one, str) for one in names)):
        raise InputError(f'{key}: expected a list of one or more names, as in {key} = ["a", "b"]')
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{key}: {quoted(name)} is listed twice; remove one")
    return names


def _models(grid: Mapping[str, Any], home: Path) -> dict[str, Layer]:
    tables = grid.get("model", {})
    if not isinstance(tables, dict):
        raise InputError("model: expected tables such as [model.small]; list names under models")
    models: dict[str, Layer] = {}
    for name in _names(grid, "models", list(tables) or [Settings().model]):
        family = {"model": name} if name in FAMILIES or names_code(name) else {}
        if not family and name not in tables:
            raise InputError(f"models: {unknown_name('model', name, [*FAMILIES, *tables])}")
        with about(f"[model.{name}]"):
            models[name] = _settings(family, home) | _settings(tables.get(name, {}), home)
        if "model" not in models[name]:
            raise InputError(f'[model.{name}]: model is missing; add a line such as model = "span"')
    for name in tables:
        if name not in models:
            raise InputError(f"[model.{name}] is not used; list it under models, or remove it")
    return models


def _settings(table: object, home: Path) -> dict[str, object]:
    if not isinstance(table, dict):
        raise InputError("expected a table of settings")
    values: dict[str, object] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in SETTINGS:
            raise unknown_name("setting", key, SETTINGS)
        if name in SET_ELSEWHERE:
            raise InputError(f"{key} cannot be set here; {SET_ELSEWHERE[name]}")
        if name in values:
            raise InputError(f"{quoted(name)} is set twice; remove one")
        if name == "data" and value not in (GENERATED, OFFICIAL):
            raise InputError(f"data is {GENERATED} or {OFFICIAL}; give a folder with --data")
        if name == "preset" and str(value) not in PRESETS:
            raise unknown_name("preset", str(value), PRESETS)
        is_path = isinstance(value, str) and (
            name in FILE_SETTINGS or (name in CODE_SETTINGS and names_code(value))
        )
        values[name] = str(home / value) if is_path else from_toml(name, value)
    check_scoring({key: values[key] for key in values if key in Scoring.model_fields})
    return values


def _beside(home: Path, task: str) -> str:
    if not Path(task).suffix and not (home / task).exists():
        raise InputError(f"tasks: {unknown_name('task', task, TASKS)}")
    return str(home / task)


def _applies(setting: str, task: str, model: object) -> bool:
    """Whether a shared setting means something here. Elsewhere `train` would refuse it."""
    if setting in FOR_FILES:
        return task not in TASKS and not names_code(task)
    if setting in FOR_BENCHMARKS:
        return task in TASKS and TASKS[task].official is not None
    if setting == "augment":
        return task in TASKS and TASKS[task].augment is not None
    return uses(str(model), setting)


def _task_and_tests(name: str, layer: Layer) -> tuple[Task, list[str]]:
    """The task and the names of its test sets, found without opening official files."""
    settings = Settings().changed({k: v for k, v in layer.items() if k in Settings.model_fields})
    task = find_task(name, settings)
    usual, harder = list(task.tests) or ["test"], list(task.harder)
    if settings.test:
        usual, harder = ["test"], []
    elif task.official and (task.train is None or layer.get("test_data") == OFFICIAL):
        usual, harder = list(task.official.tests), []
    named = check_scoring({"test_sets": layer.get("test_sets", ())}).test_sets
    for name in named:
        if name not in usual + harder:
            raise unknown_name("test set", name, usual + harder)
    return task, list(dict.fromkeys(named)) or usual
