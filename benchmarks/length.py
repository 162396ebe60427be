"""Score default models far past their trained length, against targets, and draw the README's plot.

    python benchmarks/length.py

Each cell leaves a file in results/length/, and is not run again while that file is there. Runs
that are in the folder already, such as those of accuracy.py, are not trained again.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import tyro
from cells import ROOT, measure, print_table
from matplotlib.figure import Figure

SEEDS, ONE_SEED = (0, 1, 2), (0,)
MOST_SECONDS = 600
OFFICIAL = "official test"
SLOW = "1000-digits"


class Family(NamedTuple):
    task: str
    scheme: str
    title: str
    axis: str
    trained: int
    sizes: dict[str, float | None]
    """Each test set, with its place on the plot."""


FAMILIES = (
    Family(
        "addition",
        "column",
        "Addition",
        "digits",
        10,
        {"up-to-10-digits": 10, **{f"{n}-digits": n for n in (20, 50, 100, 1000)}},
    ),
    Family(
        "cartesian",
        "token-short",
        "Cartesian product",
        "digits, and letters",
        5,
        {"up-to-5x5": 5, **{f"{n}x{n}": n for n in range(6, 11)}},
    ),
    Family(
        "pcfg/productivity",
        "rightmost",
        "PCFG",
        "operations",
        8,
        # The official test's programs have 11.5 operations on average.
        {OFFICIAL: 11.5, "50-operations": 50, "100-operations": 100, "50-symbols": None},
    ),
)
TARGETS = {
    "10x10": 99,
    OFFICIAL: 99.95,
    "100-operations": 99,
    "50-symbols": 99,
    "100-digits": 99,
}

Cell = tuple[str, str, int, tuple[str, ...]]
"""A task, a scheme, a seed, and the test sets that are scored together."""
Scores = dict[tuple[str, str, str], list[dict[str, Any]]]
"""By task, scheme and test set, each seed's counts and training time."""


def cells() -> list[Cell]:
    """A run's cells lie together. The slow set gets one seed."""
    found = []
    for family in FAMILIES:
        quick = tuple(name for name in family.sizes if name not in (OFFICIAL, SLOW))
        for scheme, seeds in (family.scheme, SEEDS), ("direct", ONE_SEED):
            for seed in seeds:
                alone = [OFFICIAL, SLOW] if seed in ONE_SEED else [OFFICIAL]
                groups = [quick, *((name,) for name in alone if name in family.sizes)]
                found += [(family.task, scheme, seed, names) for names in groups]
    return found


def measure_cell(cell: Cell, pcfg: str, runs: Path) -> dict[str, Any]:
    task, scheme, seed, names = cell
    run = f"{task.replace('/', '-')}-{scheme}-{seed}"
    training = (task, "--scheme", scheme, "--seed", seed)
    if names == (OFFICIAL,):
        result = ROOT / "results" / "accuracy" / f"{run}.json"
        found = measure(result, runs / run, training, ("--data", pcfg), "official", reuse=True)
        return found | {"tests": {OFFICIAL: found["tests"]["test"]}}
    result = ROOT / "results" / "length" / f"{run}{f'-{SLOW}' * (SLOW in names)}.json"
    scoring = [part for name in names for part in ("--test-set", name)]
    return measure(result, runs / run, training, scoring, "generated", reuse=True)


def percents(tests: list[dict[str, Any]]) -> list[float]:
    return [100 * test["correct"] / test["examples"] for test in tests]


def plot(scores: Scores, path: Path) -> None:
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    for family, axes in zip(FAMILIES, figure.subplots(1, 3, sharey=True), strict=True):
        sizes = {name: size for name, size in family.sizes.items() if size}
        for scheme, label, style in (family.scheme, "in steps", "o-"), ("direct", "direct", "s--"):
            means = [fmean(percents(scores[family.task, scheme, name])) for name in sizes]
            axes.plot(list(sizes.values()), means, style, label=label, markersize=5)
        ticks = sorted({family.trained, *(size for size in sizes.values() if size % 1 == 0)})
        axes.set(title=family.title, xlabel=family.axis, xscale="log", ylim=(-5, 105))
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
        left = family.trained * (family.trained / ticks[-1]) ** 0.15
        axes.axvspan(left, family.trained, color="0.92", label="trained lengths")
        axes.set_xlim(left=left)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("exact match, %")
    figure.axes[0].legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=150)


def main(
    pcfg: str = "official", runs: Path = Path("runs/accuracy"), jobs: int = 2, only: str = ""
) -> None:
    """Measure the table of lengths.

    Args:
        pcfg: official, to download the PCFG test file, or a folder that holds it.
        runs: Where to keep the trained runs.
        jobs: Runs at a time, on one thread each.
        only: Measure just the runs whose task, scheme and seed hold this text, and print no table.
    """
    by_run: dict[str, list[Cell]] = {}
    for cell in cells():
        by_run.setdefault(" ".join(map(str, cell[:3])), []).append(cell)

    def measure_run(own: list[Cell]) -> list[dict[str, Any]]:
        return [measure_cell(cell, pcfg, runs) for cell in own]

    with ThreadPoolExecutor(jobs) as pool:
        measured = list(pool.map(measure_run, (own for run, own in by_run.items() if only in run)))
    if only:
        return
    scores: Scores = {}
    for cell in (cell for run in measured for cell in run):
        origin = cell["origin"]
        for name, test in cell["tests"].items():
            entry = test | {"training": origin["seconds"]}
            scores.setdefault((origin["task"], origin["scheme"], name), []).append(entry)
    plot(scores, ROOT / "docs" / "images" / "length.png")
    table, missed = [], []
    for family in FAMILIES:
        for name in family.sizes:
            tests, direct = (scores[family.task, one, name] for one in (family.scheme, "direct"))
            seeds, seconds = percents(tests), max(one["training"] for one in tests + direct)
            figures = [f"{fmean(seeds):.2f}", ", ".join(f"{one:.2f}" for one in seeds)]
            figures += [f"{percents(direct)[0]:.2f}", f"{seconds:.0f} s"]
            table.append([family.task, name, f"{tests[0]['examples']:,}", *figures])
            if fmean(seeds) < TARGETS.get(name, 0) or seconds > MOST_SECONDS:
                missed.append(name)
    print_table(["task", "test set", "examples", "mean", "seeds", "`direct`", "training"], table)
    if missed:
        raise SystemExit(f"missed its target: {', '.join(missed)}")


if __name__ == "__main__":
    tyro.cli(main)
