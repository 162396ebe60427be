"""Files and the examples, trained on as a user would, held against targets.

    iterdec reproduce benchmarks/experiments/own_tasks.py:experiment --out OUT

It downloads PCFG and COGS, unless a folder with pcfg/ and cogs/ is given as --data.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from public_files import official_pairs
from rewrites import draw_row

from iterdec.core.settings import Overrides
from iterdec.experiments.cells import MadeFile
from iterdec.experiments.experiment import (
    Entry,
    Experiment,
    Style,
    Target,
    of_training,
    on_test,
    size_of,
)
from iterdec.files.writing import write_pairs
from iterdec.tasks.export import export
from iterdec.training.plan import resolve


def _write_traces(path: Path, seed: int, root: Path | None) -> None:
    export(*resolve("pcfg/productivity", "fast", {"seed": seed}), "train", "traces", path)


def _write_sheet(path: Path, seed: int, root: Path | None) -> None:
    rng = Random(seed)
    write_pairs(path, (draw_row(rng) for _ in range(20_000)))


EXAMPLES = Path(__file__).parents[2] / "examples"
RUN_LENGTH, PATHS = f"{EXAMPLES}/run_length.py:task", f"{EXAMPLES}/paths/traces.jsonl"
LONG_PATHS = {"tokens": "characters", "test": f"{EXAMPLES}/paths/long.tsv"}
STEPS, DIRECT = {"scheme": "steps"}, {"scheme": "direct"}
BASELINE = {**DIRECT, "model": "transformer"}
HOLDS, FAILS = Target(least=99), Target(most=50)


def _row(
    name: str,
    task: str | MadeFile,
    settings: Overrides,
    target: Target | None,
    test: str = "test",
    test_file: MadeFile | None = None,
) -> Iterator[Entry]:
    score = Entry((name, test), "exact match", task, settings, on_test(test), test_file=test_file)
    yield score.beside("examples", size_of(test))
    yield replace(score, style=Style(digits=2), target=target)
    yield score.beside("training, s", of_training("wall_seconds"), 600)


ENTRIES = [
    *_row("run-length", RUN_LENGTH, STEPS, None, "8 runs"),
    *_row("run-length", RUN_LENGTH, STEPS, HOLDS, "32 runs"),
    *_row("run-length-direct", RUN_LENGTH, BASELINE, None, "8 runs"),
    *_row("run-length-direct", RUN_LENGTH, BASELINE, FAILS, "32 runs"),
    *_row("paths", PATHS, LONG_PATHS | STEPS, HOLDS),
    *_row("paths-direct", PATHS, LONG_PATHS | BASELINE, FAILS),
    *_row(
        "pcfg-traces",
        MadeFile("productivity.jsonl", _write_traces),
        STEPS,
        HOLDS,
        test_file=official_pairs("productivity-test.tsv", "pcfg/productivity", "test"),
    ),
    *_row(
        "cogs-pairs",
        official_pairs("cogs-train.tsv", "cogs"),
        DIRECT,
        Target(least=95),
        test_file=official_pairs("cogs-test.tsv", "cogs", "test"),
    ),
    *_row(
        "rewrites",
        MadeFile("rewrites.xlsx", _write_sheet),
        DIRECT | {"tokens": "characters"},
        HOLDS,
    ),
]

experiment = Experiment(
    "own-tasks",
    "Users' tasks: exact match, in %",
    ("cell", "test set"),
    ENTRIES,
    notes=["A cell named `-direct` is a Transformer in one step. The others are the span model."],
)
