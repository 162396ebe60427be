"""From an experiment and a budget to the cells behind each entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iterdec.core.errors import InputError, quoted, unknown_name
from iterdec.core.settings import OFFICIAL, merged
from iterdec.experiments.budgets import BUDGETS
from iterdec.experiments.cells import Cell, make_cell
from iterdec.experiments.experiment import Entry, Experiment
from iterdec.experiments.grid import about, read_grid, seed_list
from iterdec.experiments.paper import FROM_THE_PAPER
from iterdec.experiments.studies import STUDIES
from iterdec.tasks import TASKS

EXPERIMENTS = {experiment.name: experiment for experiment in (*FROM_THE_PAPER, *STUDIES)}


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    budget: str
    seeds: Sequence[int]
    entries: Sequence[tuple[Entry, Sequence[Cell]]]
    """Each with a cell for every seed."""
    offline: bool
    """Whether official files are out of reach."""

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
    name: str,
    budget: str = "cpu",
    seeds: int | None = None,
    root: Path | None = None,
    official_training: bool = False,
) -> Plan:
    """The plan of a named experiment or a grid's file. `root` has a folder for each benchmark."""
    if root is not None and not root.is_dir():
        raise InputError(f"{root}: no such folder; name one that holds pcfg/, cfq/, scan/ or cogs/")
    experiment, spending = _find(name), BUDGETS[budget]
    if seeds is None and experiment.seeds:
        numbers = experiment.seeds
    else:
        numbers = seed_list(spending.seeds if seeds is None else seeds)
    offline = root is None and not spending.downloads
    entries = []
    for entry in experiment.entries:
        recipe = spending.recipes.get(entry.recipe, {})
        layer = merged(spending.base, entry.settings, recipe, spending.caps)
        if entry.task in TASKS and TASKS[entry.task].official:
            if official_training:
                layer["data"] = OFFICIAL
            if offline and TASKS[entry.task].train and layer.get("data") != OFFICIAL:
                layer.pop("test_data", None)
        with about(f"{name}: {', '.join([*entry.row[:2], entry.column])}"):
            cell = make_cell(entry.task, layer, root, trains=experiment.form != "counts")
            entries.append((entry, [cell.with_seed(seed) for seed in numbers]))
    return Plan(experiment, budget, numbers, entries, offline)


def _find(name: str) -> Experiment:
    if name in EXPERIMENTS:
        return EXPERIMENTS[name]
    if Path(name).suffix.lower() != ".toml":
        raise unknown_name("experiment", name, [*EXPERIMENTS, "GRID.toml"])
    return read_grid(Path(name))


def _labels(entry: Entry) -> set[str]:
    labels = {*entry.row, entry.column, entry.task, str(entry.settings["scheme"])}
    return labels.union(entry.task.split("/")) if entry.task in TASKS else labels - {entry.task}
