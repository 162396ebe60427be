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


ROWS = (
    Row("cfq/mcd1", "parse", seeds=2, target=60),
    Row("cfq/mcd1", "direct-grouped"),
    *(Row("cfq/mcd1", one, BRIEF) for one in ORDERS),
    Row("cfq/mcd1", "question-order", (*BRIEF, "--share-layers")),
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


def main(data: Path, /, runs: Path = Path("runs/language"), jobs: int = 2, only: str = "") -> None:
    """Measure the tables of language.

    Args:
        data: A folder with the official files in cfq/, scan/ and cogs/.
        runs: Where to keep the trained runs.
        jobs: Cells at a time, on one thread each.
        only: Measure just the cell with this name, and print no table.
    """

    def cell(row: Row, seed: int) -> dict[str, Any]:
        name, folder = row.name(seed), ("--data", data / row.task.partition("/")[0])
        training = (row.task, "--scheme", row.scheme, "--seed", seed, *row.flags, *folder)
        result = ROOT / "results" / "language" / f"{name}.json"
        found = measure(result, runs / name, training, (*folder, *LIMITS), "official", reuse=True)
        return found["tests"].get("gen", found["tests"]["test"]) | {"origin": found["origin"]}

    wanted = [(row, seed) for row in ROWS for seed in range(row.seeds)]
    with ThreadPoolExecutor(jobs) as pool:
        started = {
            (row, seed): pool.submit(cell, row, seed)
            for row, seed in wanted
            if only in ("", row.name(seed))
        }
    cells = {key: future.result() for key, future in started.items()}
    if only:
        return
    table, missed, means = [], [], {}
    for row in ROWS:
        own = [cells[row, seed] for seed in range(row.seeds)]
        scores = [100 * one["correct"] / one["examples"] for one in own]
        origin, seconds = own[0]["origin"], max(one["origin"]["seconds"] for one in own)
        label = f"`{row.scheme}`" + ", augmented" * bool(origin["augmented_examples"])
        label += ", shared layers" * ("--share-layers" in row.flags)
        figures = [f"{fmean(scores):.2f}", ", ".join(f"{score:.2f}" for score in scores)]
        table.append([row.task, label, *figures, f"{origin['updates']:,}", f"{seconds:.0f} s"])
        means[row] = fmean(scores)
        if means[row] < row.target or seconds > MOST_SECONDS[row.task.partition("/")[0]]:
            missed.append(row.task)
    if means[ROWS[0]] <= means[ROWS[1]]:
        missed.append("cfq/mcd1, above direct")
    print_table(["task", "scheme", "mean", "seeds", "updates", "training"], table)
    print()
    cases = {
        row.name(seed): one["by_case"] for (row, seed), one in cells.items() if "by_case" in one
    }
    first = next(iter(cases.values()))
    print_table(
        ["case", *cases], ([case, *(one[case] for one in cases.values())] for case in first)
    )
    if missed:
        raise SystemExit(f"missed its target: {', '.join(missed)}")


if __name__ == "__main__":
    tyro.cli(main)
