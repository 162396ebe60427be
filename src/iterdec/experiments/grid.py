"""A user's experiment, read from a TOML file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator

from iterdec.core.errors import InputError, about, quoted, unknown_name
from iterdec.core.plugins import names_code
from iterdec.core.settings import GENERATED, OFFICIAL, Overrides, Settings, merged
from iterdec.core.task import DISCOVERED, Task
from iterdec.experiments.cells import CODE_SETTINGS, FILE_SETTINGS, SCORING, scoring_in
from iterdec.experiments.experiment import Entry, Experiment, on_test, on_training_sample
from iterdec.files.config import check_settings, read_toml
from iterdec.models.families import FAMILIES, uses
from iterdec.tasks import TASKS, find_task
from iterdec.training.plan import READING
from iterdec.training.presets import find_preset

SET_ELSEWHERE = {
    "scheme": "scheme cannot be set here; list it under schemes",
    "seed": "seed cannot be set here; list it under seeds",
    "device": "device cannot be set here; a cell takes a GPU where there is one",
    "threads": "threads cannot be set here; a cell takes one thread; see --jobs",
}
BESIDE_SETTINGS = ("preset", *SCORING)
FOR_BENCHMARKS = ("data", "test_data")
MOST_SEEDS = 1000


def seed_list(seeds: object) -> list[int]:
    """The seeds in a list, or that many from 0."""
    if type(seeds) is int:
        if not 1 <= seeds <= MOST_SEEDS:
            raise InputError(f"the number of seeds must be from 1 to {MOST_SEEDS:,}")
        return list(range(seeds))
    numbers = seeds if isinstance(seeds, list) else []
    if not numbers or len({one for one in numbers if type(one) is int and one >= 0}) < len(numbers):
        raise InputError("expected a count such as 3, or different seeds such as [0, 1, 2]")
    return numbers


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise InputError("no name may be listed twice")
    return names


Names = Annotated[list[str], Field(min_length=1), AfterValidator(_distinct)]


class Grid(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    tasks: Names = []
    schemes: Names = []
    models: Names = []
    seeds: Annotated[list[int] | None, PlainValidator(seed_list)] = None
    settings: dict[str, object] = {}
    model: dict[str, dict[str, object]] = {}

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for key in self.model_extra or ():
            name = key.replace("-", "_")
            if name in (*Settings.model_fields, *BESIDE_SETTINGS) and name not in SET_ELSEWHERE:
                raise InputError(f"{key} is a setting; move it under [settings]")
            raise unknown_name("key", key, Grid.model_fields)
        if not self.tasks:  # Checked here, so that a misspelt key gets its hint first.
            raise InputError('tasks is missing; add a line such as tasks = ["cartesian"]')
        return self


def read_grid(path: Path) -> Experiment:
    table = read_toml(path)
    with about(path):
        grid = Grid.model_validate(table)
        entries = list(_entries(grid, path.absolute().parent))
    title = f"Exact match in {path.name}, in %"
    return Experiment(path.stem, title, ("task", "scheme", "examples"), entries, seeds=grid.seeds)


def _entries(grid: Grid, home: Path) -> Iterator[Entry]:
    with about("[settings]"):
        shared = _settings(grid.settings, home)
        if "model" in shared:
            raise InputError("model cannot be set here; list it under models")
    models, schemes = _models(grid, home), grid.schemes
    known_schemes: dict[str, None] = {}
    used: set[str] = set()
    for label in grid.tasks:
        name = label if label in TASKS else _beside(home, label)
        for column, own in models.items():
            applied = {k: v for k, v in shared.items() if _applies(k, name, own["model"])}
            used |= applied.keys()
            layer = merged(applied, own)
            with about(f"task {quoted(label)}, model {quoted(column)}"):
                task, tests = _task_and_tests(name, layer)
            offered = dict.fromkeys([*task.schemes, DISCOVERED])
            known_schemes |= offered
            chosen = [scheme for scheme in schemes if scheme in offered]
            if schemes and not chosen:
                error = unknown_name(f"{label} scheme", schemes[0], offered)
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


def _models(grid: Grid, home: Path) -> dict[str, Overrides]:
    tables = grid.model
    models: dict[str, Overrides] = {}
    for name in grid.models or tables or [Settings().model]:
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


def _settings(table: Overrides, home: Path) -> dict[str, object]:
    values = check_settings(table, SET_ELSEWHERE, also=BESIDE_SETTINGS)
    scoring_in(values)
    find_preset(str(values.get("preset", "fast")))
    if values.get("data", GENERATED) not in (GENERATED, OFFICIAL):
        raise InputError(f"data is {GENERATED} or {OFFICIAL}; give a folder with --data")
    for name, value in values.items():
        is_code = name in CODE_SETTINGS and names_code(str(value))
        if is_code or name in (*FILE_SETTINGS, "start_from"):
            values[name] = str(home / str(value))
    return values


def _beside(home: Path, task: str) -> str:
    if not Path(task).suffix and not (home / task).exists():
        raise InputError(f"tasks: {unknown_name('task', task, TASKS)}")
    return str(home / task)


def _applies(setting: str, task: str, model: object) -> bool:
    """Whether a shared setting means something here. Elsewhere `train` would refuse it."""
    is_file = task not in TASKS and not names_code(task)
    if setting in READING:
        return is_file
    if setting in FOR_BENCHMARKS:
        return task in TASKS and TASKS[task].official is not None
    if setting == "augment":
        return is_file or (task in TASKS and TASKS[task].augment is not None)
    if setting == "hold_out":
        return task not in TASKS
    if setting == "test_sets":
        return not is_file
    return uses(str(model), setting)


def _task_and_tests(name: str, layer: Overrides) -> tuple[Task, list[str]]:
    """The task and the names of its test sets, found without opening official files."""
    settings = Settings().changed({k: v for k, v in layer.items() if k in Settings.model_fields})
    task = find_task(name, settings)
    usual, harder = list(task.tests) or ["test"], list(task.harder)
    if settings.test:
        usual, harder = ["test"], []
    elif task.official and (task.train is None or layer.get("test_data") == OFFICIAL):
        usual, harder = list(task.official.tests), []
    named = scoring_in(layer).test_sets
    for name in named:
        if name not in usual + harder:
            raise unknown_name("test set", name, usual + harder)
    return task, list(dict.fromkeys(named)) or usual
