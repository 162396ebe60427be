"""From an experiment and a budget to the cells behind each entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iterdec.core.errors import InputError, about, quoted, unknown_name
from iterdec.core.plugins import load_object, names_code
from iterdec.core.settings import OFFICIAL, merged
from iterdec.experiments.budgets import BUDGETS
from iterdec.experiments.cells import Cell, make_cell
from iterdec.experiments.definition import Definition
from iterdec.experiments.experiment import Entry, Experiment
from iterdec.experiments.grid import read_grid, seed_list
from iterdec.experiments.named import EXPERIMENTS
from iterdec.tasks import TASKS


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    budget: str
    seeds: Sequence[int]
    entries: Sequence[tuple[Entry, Sequence[Cell]]]
    """Each with a cell for every seed."""
    offline: bool
    """Whether official files are out of reach."""
    root: Path | None

    def definitions(self) -> list[Definition]:
        return [cell.definition for cell in self.cells()]

    def cells(self, only: Sequence[str] = ()) -> list[Cell]:
        """The different cells of the entries that have all the labels in any one of `only`."""
        labels = [_labels(entry) for entry, _ in self.entries]
        known = sorted(set().union(*labels))
        chosen = [not only] * len(labels)
        for text in only:
            wanted = {text} if text in known else {part.strip() for part in text.split(",")}
            for label in sorted(wanted.difference(known)):
                raise InputError(f"--only: {unknown_name('label', label, known)}")
            if not any(wanted <= own for own in labels):
                raise InputError(
                    f"--only: no cell has all of {quoted(text)}; repeat the flag to take each"
                )
            chosen = [taken or wanted <= own for taken, own in zip(chosen, labels, strict=True)]
        taken = (cells for (_, cells), keep in zip(self.entries, chosen, strict=True) if keep)
        return list({cell.definition: cell for cells in taken for cell in cells}.values())


def make_plan(
    named: str | Experiment,
    budget: str = "cpu",
    seeds: int | None = None,
    root: Path | None = None,
    official_training: bool = False,
) -> Plan:
    """The plan of a name, a grid's file or `file.py:name`. `root` holds each benchmark's folder."""
    if root is not None and not root.is_dir():
        raise InputError(f"{root}: no such folder; name one that holds pcfg/, cfq/, scan/ or cogs/")
    experiment, spending = _find(named) if isinstance(named, str) else named, BUDGETS[budget]

    def seeds_of(entry: Entry) -> Sequence[int]:
        usual = experiment.seeds or seed_list(spending.row_seeds.get(entry.row, spending.seeds))
        return usual if seeds is None else seed_list(seeds)

    numbers = max(map(seeds_of, experiment.entries), key=len)
    offline = root is None and not spending.downloads
    entries, place = [], named if isinstance(named, str) else experiment.name
    trains = experiment.form != "counts"
    made: dict[str, list[Cell]] = {}  # Entries share cells, and making one may read large files.
    for entry in experiment.entries:
        recipe = spending.recipes.get(entry.recipe, {})
        layer = merged(spending.base, entry.settings, recipe, spending.caps)
        if (task := TASKS.get(str(entry.task))) and task.official:
            if official_training:
                layer["data"] = OFFICIAL
            if offline and task.train and layer.get("data") != OFFICIAL:
                layer.pop("test_data", None)
        if (key := repr((entry.task, layer, entry.test_file))) not in made:
            with about(f"{place}: {', '.join([*entry.row[:2], entry.column])}"):
                cell = make_cell(entry.task, layer, root, trains, entry.test_file)
                made[key] = [cell.with_seed(seed) for seed in numbers]
        entries.append((entry, made[key][: len(seeds_of(entry))][: entry.seeds]))
    return Plan(experiment, budget, numbers, entries, offline, root)


def _find(name: str) -> Experiment:
    if name in EXPERIMENTS:
        return EXPERIMENTS[name]
    if names_code(name):
        if not isinstance(found := load_object(name), Experiment):
            raise InputError(f"{name}: not an experiment; name one, or a grid's .toml file")
        return found
    if Path(name).suffix.lower() != ".toml":
        raise unknown_name("experiment", name, [*EXPERIMENTS, "GRID.toml", "FILE.py:NAME"])
    return read_grid(Path(name))


def _labels(entry: Entry) -> set[str]:
    labels, task = (
        {*entry.row, entry.column, str(entry.settings.get("scheme", "plain"))},
        str(entry.task),
    )
    return labels | {task, *task.split("/")} if task in TASKS else labels
