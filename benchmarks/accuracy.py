"""Train with default settings for three seeds, and hold each score against its target.

    python benchmarks/accuracy.py --pcfg official

Each cell runs the two commands that a user would, and leaves a file in results/accuracy/. A cell
that has its file is not run again. The table is printed at the end.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import tyro

RESULTS = Path(__file__).parent.parent / "results" / "accuracy"
SEEDS = (0, 1, 2)
TARGET = 0.995
KEPT = ("examples", "correct", "did_not_halt", "cycle", "truncated", "overlap", "seconds")


class Row(NamedTuple):
    task: str
    scheme: str

    def name(self, seed: int) -> str:
        return f"{self.task.replace('/', '-')}-{self.scheme}-{seed}"


ROWS = (
    Row("pcfg/productivity", "rightmost"),
    Row("pcfg/systematicity", "rightmost"),
    Row("pcfg/random", "rightmost"),
    Row("cartesian", "token-short"),
    Row("cartesian", "token-long"),
)


def run_iterdec(*arguments: str) -> tuple[str, int]:
    """A command's output, and its peak memory in MB."""
    process = subprocess.Popen(
        [sys.executable, "-m", "iterdec", *arguments], stdout=subprocess.PIPE, text=True
    )
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"iterdec {' '.join(arguments)} failed")
    return output, usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def measure(row: Row, seed: int, pcfg: str, runs: Path) -> dict[str, Any]:
    path, run = RESULTS / f"{row.name(seed)}.json", str(runs / row.name(seed))
    if not path.exists():
        flags = ("--scheme", row.scheme, "--seed", str(seed), "--overwrite", "--quiet")
        _, training_mb = run_iterdec("train", row.task, "--out", run, *flags)
        official = row.task.startswith("pcfg/")
        data = pcfg if official else "generated"
        output, scoring_mb = run_iterdec("eval", run, "--data", data, "--json")
        evaluation = json.loads(output)
        cell = {
            "origin": evaluation["origin"] | {"test_data": "official" if official else data},
            "peak_mb": max(training_mb, scoring_mb),
            "tests": {
                name: {key: round(test[key], 1) for key in KEPT}
                for name, test in evaluation["tests"].items()
            },
        }
        path.write_text(json.dumps(cell, indent=2) + "\n")
    return json.loads(path.read_text())


def main(pcfg: str = "official", runs: Path = Path("runs/accuracy"), jobs: int = 2) -> None:
    """Measure the accuracy table.

    Args:
        pcfg: official, to download the PCFG test files, or a folder that holds them.
        runs: Where to keep the trained runs.
        jobs: Cells at a time, on one thread each.
    """
    RESULTS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(jobs) as pool:
        started = {
            (row, seed): pool.submit(measure, row, seed, pcfg, runs)
            for seed in SEEDS
            for row in ROWS
        }
    headings = ["task", "scheme", "test set", "examples", *(f"seed {seed}" for seed in SEEDS)]
    print(f"| {' | '.join(headings)} | training |\n{'|---' * (len(headings) + 1)}|")
    lowest = 1.0
    for row in ROWS:
        cells = [started[row, seed].result() for seed in SEEDS]
        seconds = max(cell["origin"]["seconds"] for cell in cells)
        for name, test in cells[0]["tests"].items():
            shares = [cell["tests"][name]["correct"] / test["examples"] for cell in cells]
            lowest = min(lowest, *shares)
            scores = " | ".join(f"{100 * share:.2f}" for share in shares)
            label = f"{row.task} | {row.scheme} | {name} | {test['examples']:,}"
            print(f"| {label} | {scores} | {seconds:.0f} s |")
    if lowest < TARGET:
        raise SystemExit(f"the lowest score, {lowest:.2%}, misses the target of {TARGET:.1%}")


if __name__ == "__main__":
    tyro.cli(main)
