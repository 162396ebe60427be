"""Score the paper's seq2seq model on the Cartesian product as its training goes on.

    python benchmarks/cartesian_updates.py OUT [--seeds 0 1] [--updates 2000 3000]

The paper's learning rate does not depend on the budget, so each row is a run that stopped there.
OUT keeps a run for each row, and the next row goes on from it. On one core, 1,000 updates take
about ten minutes.
"""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import tyro

import iterdec
from iterdec.experiments.named.paper import CARTESIAN_COLUMNS, PUBLISHED_CARTESIAN

UPDATES = (1000, 2000, 3000, 4000, 5000, 7000, 10_000, 14_000)
TESTS = CARTESIAN_COLUMNS[1:]


def runs(out: Path, seed: int, updates: Sequence[int]) -> Iterator[tuple[int, Path]]:
    recipe, before = {"preset": "paper", "scheme": "direct", "seed": seed}, None
    for count in sorted(updates):
        if not (run := out / f"seed{seed}-{count}").exists():
            work = out / "unfinished"
            shutil.rmtree(work, ignore_errors=True)
            if before:
                shutil.copytree(before, work)
            choices = {"resume": True} if before else recipe
            iterdec.train("cartesian", work, updates=count, **choices)
            work.rename(run)
        yield count, (before := run)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(out: Path, /, seeds: tuple[int, ...] = (0,), updates: tuple[int, ...] = UPDATES) -> None:
    """Print a table of exact match in %, with the last weights of each run."""
    row("seed", "updates", *TESTS)
    print("|---" * (2 + len(TESTS)) + "|")
    row("the paper", "", *PUBLISHED_CARTESIAN["seq2seq"][1:])
    for seed in seeds:
        for count, run in runs(out, seed, updates):
            tests = iterdec.load(run, checkpoint="last").evaluate(max_length=256, quiet=True).tests
            row(seed, f"{count:,}", *(f"{100 * tests[name].exact_match:.1f}" for name in TESTS))


if __name__ == "__main__":
    tyro.cli(main)
