"""Train on files and on the examples as a user would, with default settings, against targets.

    python benchmarks/own_tasks.py DATA

Each cell leaves a file in results/own-tasks/, and is not run again while that file is there.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import NamedTuple

import tyro
from cells import ROOT, measure, print_table, run_iterdec
from rewrites import draw_row

from iterdec.files.writing import write_pairs

MOST_SECONDS = 600
BASELINE = ("--scheme", "direct", "--model", "transformer")


class Row(NamedTuple):
    name: str
    training: tuple[object, ...]
    scoring: tuple[object, ...]
    test_data: str
    target: tuple[float, float]
    """The range in which the score on the last test set must lie."""


def rows(data: Path, traces: Path, sheet: Path) -> list[Row]:
    codes, paths = f"{ROOT}/examples/run_length.py:task", ROOT / "examples" / "paths"
    path_files = (paths / "traces.jsonl", "--tokens", "characters", "--test", paths / "long.tsv")
    pcfg_test = ("--test", data / "pcfg" / "productivity" / "test.src")
    cogs_test = ("--test", data / "cogs" / "test.tsv")
    return [
        Row("run-length", (codes,), ("--task", codes), "generated", (0.99, 1)),
        Row("paths", path_files, (), "long.tsv", (0.99, 1)),
        Row("pcfg-traces", (traces,), pcfg_test, "official productivity test", (0.99, 1)),
        Row(
            "cogs-pairs", (data / "cogs" / "train.tsv",), cogs_test, "official test.tsv", (0.95, 1)
        ),
        Row("rewrites", (sheet, "--tokens", "characters"), (), "held-out rows", (0.99, 1)),
        Row("run-length-direct", (codes, *BASELINE), ("--task", codes), "generated", (0, 0.5)),
        Row("paths-direct", (*path_files, *BASELINE), (), "long.tsv", (0, 0.5)),
    ]


def main(data: Path, /, runs: Path = Path("runs/own-tasks"), jobs: int = 2) -> None:
    """Measure the table of users' tasks, with seed 0.

    Args:
        data: A folder with the official files in pcfg/ and cogs/.
        runs: Where to keep the trained runs and the generated files.
        jobs: Cells at a time, on one thread each.
    """
    traces, sheet, rng = runs / "productivity.jsonl", runs / "rewrites.xlsx", Random(0)
    run_iterdec("export", "pcfg/productivity", "--as", "traces", "--out", traces)
    write_pairs(sheet, (draw_row(rng) for _ in range(20_000)))
    results = ROOT / "results" / "own-tasks"
    with ThreadPoolExecutor(jobs) as pool:
        started = {
            row: pool.submit(measure, results / f"{row.name}.json", runs / row.name, *row[1:4])
            for row in rows(data, traces, sheet)
        }
    table, missed = [], []
    for row, future in started.items():
        cell = future.result()
        seconds = cell["train_command_seconds"]
        for name, test in cell["tests"].items():
            share = test["correct"] / test["examples"]
            test_set = row.test_data if name == "test" else name
            scores = [f"{test['examples']:,}", f"{100 * share:.2f}", f"{seconds} s"]
            table.append([row.name, test_set, *scores])
        if not row.target[0] <= share <= row.target[1] or seconds > MOST_SECONDS:
            missed.append(row.name)
    print_table(["cell", "test set", "examples", "exact match", "training"], table)
    if missed:
        raise SystemExit(f"missed its target: {', '.join(missed)}")


if __name__ == "__main__":
    tyro.cli(main)
