"""Train on the built-in benchmarks with default settings, and hold each score against its target.

    python benchmarks/accuracy.py

Each cell leaves a file in results/accuracy/, and is not run again while that file is there.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tyro
from cells import ROOT, measure, print_table

SEEDS = (0, 1, 2)
TARGET = 0.995
ROWS = (
    ("pcfg/productivity", "rightmost"),
    ("cartesian", "token-short"),
    ("pcfg/systematicity", "rightmost"),
    ("pcfg/random", "rightmost"),
    ("cartesian", "token-long"),
)


def main(pcfg: str = "official", runs: Path = Path("runs/accuracy"), jobs: int = 2) -> None:
    """Measure the accuracy table.

    Args:
        pcfg: official, to download the PCFG test files, or a folder that holds them.
        runs: Where to keep the trained runs.
        jobs: Cells at a time, on one thread each.
    """

    def cell(task: str, scheme: str, seed: int) -> dict[str, Any]:
        name, official = f"{task.replace('/', '-')}-{scheme}-{seed}", task.startswith("pcfg/")
        return measure(
            ROOT / "results" / "accuracy" / f"{name}.json",
            runs / name,
            training=(task, "--scheme", scheme, "--seed", seed),
            scoring=("--data", pcfg) if official else (),
            test_data="official" if official else "generated",
            reuse=True,
        )

    with ThreadPoolExecutor(jobs) as pool:
        started = {(row, seed): pool.submit(cell, *row, seed) for row in ROWS for seed in SEEDS}
    table, lowest = [], 1.0
    for row in ROWS:
        cells = [started[row, seed].result() for seed in SEEDS]
        seconds = max(one["origin"]["seconds"] for one in cells)
        for name, test in cells[0]["tests"].items():
            shares = [one["tests"][name]["correct"] / test["examples"] for one in cells]
            lowest = min(lowest, *shares)
            scores = [f"{100 * share:.2f}" for share in shares]
            table.append([*row, name, f"{test['examples']:,}", *scores, f"{seconds:.0f} s"])
    seeds = [f"seed {seed}" for seed in SEEDS]
    print_table(["task", "scheme", "test set", "examples", *seeds, "training"], table)
    if lowest < TARGET:
        raise SystemExit(f"the lowest score, {lowest:.2%}, misses the target of {TARGET:.1%}")


if __name__ == "__main__":
    tyro.cli(main)
