"""Train on CFQ, SCAN and COGS with default settings, beside `direct`, and against targets.

    python benchmarks/language.py DATA

Each cell leaves a file in results/language/, and is not run again while that file is there.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import tyro
from cells import ROOT, measure, print_table

LIMITS = ("--max-steps", 64, "--max-length", 256)
"""A weak model runs on without end. These lie above all that a gold trace needs."""
MOST_SECONDS = {"cfq": 3600, "scan": 600, "cogs": 1800}
PLAIN = ("--no-augment",)
BRIEF = ("--updates", 1500)
ORDERS = ("clause", "any-clause", "sorted-groups", "question-order")


class Row(NamedTuple):
    task: str
    scheme: str
    flags: tuple[object, ...] = ()
    seeds: int = 1
    target: float = 0

    def name(self, seed: int) -> str:
        flags = [flag[2:] for flag in map(str, self.flags) if flag.startswith("--")]
        return "-".join([self.task.replace("/", "-"), self.scheme, *flags, str(seed)])

    def result(self, seed: int) -> Path:
        return ROOT / "results" / "language" / f"{self.name(seed)}.json"


ROWS = (
    Row("cfq/mcd1", "parse", seeds=2, target=60),
    Row("cfq/mcd1", "direct-grouped"),
    *(Row("cfq/mcd1", one, BRIEF) for one in ORDERS),
    Row("cfq/mcd1", "question-order", (*BRIEF, "--share-layers")),
    Row("cfq/mcd1", "direct-grouped", BRIEF),
    Row("scan/length", "brackets", seeds=3, target=99.5),
    Row("scan/length", "direct"),
    Row("scan/addprim_jump", "brackets", seeds=3, target=99),
    Row("scan/addprim_jump", "brackets", PLAIN),
    Row("scan/addprim_jump", "direct"),
    *(
        Row(f"scan/{split}", scheme)
        for split in ("simple", "addprim_turn_left")
        for scheme in ("brackets", "direct")
    ),
    Row("cogs", "peel", seeds=2, target=85),
    Row("cogs", "peel", PLAIN),
    Row("cogs", "direct"),
)


Cells = dict[tuple[Row, int], dict[str, Any]]
"""By row and seed, the hardest test set's counts, and the origin."""


def main(
    data: Path,
    /,
    runs: Path = Path("runs/language"),
    jobs: int = 2,
    only: str = "",
    tables_only: bool = False,
) -> None:
    """Measure the tables of language.

    Args:
        data: A folder with the official files in cfq/, scan/ and cogs/.
        runs: Where to keep the trained runs.
        jobs: Cells at a time, on one thread each.
        only: Measure just the cell with this name, and print no table.
        tables_only: Measure nothing; a row with a missing cell reads "not run".
    """

    def cell(row: Row, seed: int) -> dict[str, Any]:
        folder, run = ("--data", data / row.task.partition("/")[0]), runs / row.name(seed)
        training = (row.task, "--scheme", row.scheme, "--seed", seed, *row.flags, *folder)
        found = measure(row.result(seed), run, training, (*folder, *LIMITS), "official", reuse=True)
        return found["tests"].get("gen", found["tests"]["test"]) | {"origin": found["origin"]}

    with ThreadPoolExecutor(jobs) as pool:
        started = {
            (row, seed): pool.submit(cell, row, seed)
            for row in ROWS
            for seed in range(row.seeds)
            if only in ("", row.name(seed)) and (not tables_only or row.result(seed).exists())
        }
    cells = {key: future.result() for key, future in started.items()}
    if not only:
        missed = print_scores(cells)
        print()
        print_cases(cells)
        if missed:
            raise SystemExit(f"missed its target: {', '.join(missed)}")


def print_scores(cells: Cells) -> list[str]:
    """Returns the targets that were missed."""
    table, missed, means = [], [], {}
    for row in ROWS:
        own = [cells[row, seed] for seed in range(row.seeds) if (row, seed) in cells]
        label = f"`{row.scheme}`" + ", shared layers" * ("--share-layers" in row.flags)
        if len(own) < row.seeds:
            table.append([row.task, label, "not run", "", "", ""])
            missed += [row.task] * bool(row.target)
            continue
        scores = [100 * one["correct"] / one["examples"] for one in own]
        origin, seconds = own[0]["origin"], max(one["origin"]["seconds"] for one in own)
        label += ", augmented" * bool(origin["augmented_examples"])
        means[row] = fmean(scores)
        figures = [f"{means[row]:.2f}", ", ".join(f"{score:.2f}" for score in scores)]
        table.append([row.task, label, *figures, f"{origin['updates']:,}", f"{seconds:.0f} s"])
        if means[row] < row.target or seconds > MOST_SECONDS[row.task.partition("/")[0]]:
            missed.append(row.task)
    if means.get(ROWS[0], 0) <= means.get(ROWS[1], 100):
        missed.append("cfq/mcd1, above direct")
    print_table(["task", "scheme", "mean", "seeds", "updates", "training"], table)
    return missed


def print_cases(cells: Cells) -> None:
    runs = {
        row.name(seed): one["by_case"] for (row, seed), one in cells.items() if "by_case" in one
    }
    cases = sorted({case for counts in runs.values() for case in counts})
    print_table(["case", *runs], ([case, *(one[case] for one in runs.values())] for case in cases))


if __name__ == "__main__":
    tyro.cli(main)
