"""Files and the examples, trained on as a user would, held against targets."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from iterdec.core.settings import OFFICIAL, Layer
from iterdec.experiments.cells import MadeFile, located
from iterdec.experiments.experiment import (
    MOST,
    Entry,
    Experiment,
    Style,
    Target,
    of_training,
    on_test,
    size_of,
)
from iterdec.experiments.named.rewrites import draw_row
from iterdec.files.writing import write_pairs
from iterdec.tasks import built_in
from iterdec.tasks.export import export
from iterdec.tasks.official import read_official
from iterdec.training.choices import resolve


def official_pairs(name: str, task: str, test: str | None = None) -> MadeFile:
    """A benchmark's named test set, or else its training set, as plain pairs."""

    def write(path: Path, seed: int, root: Path | None) -> None:
        found = built_in(task)
        assert found is not None
        examples = read_official(found, str(located(found, OFFICIAL, root)), test)
        write_pairs(path, ((" ".join(one.source), " ".join(one.answer)) for one in examples))

    return MadeFile(name, write, official=True)


def _write_traces(path: Path, seed: int, root: Path | None) -> None:
    export(*resolve("pcfg/productivity", "fast", {"seed": seed}), "train", "traces", path)


def _write_sheet(path: Path, seed: int, root: Path | None) -> None:
    rng = Random(seed)
    write_pairs(path, (draw_row(rng) for _ in range(20_000)))


# The examples are not installed with the package, so this is run from the top of a clone.
RUN_LENGTH, PATHS = "examples/run_length.py:task", "examples/paths/traces.jsonl"
LONG_PATHS = {"tokens": "characters", "test": "examples/paths/long.tsv"}
STEPS, DIRECT = {"scheme": "steps"}, {"scheme": "direct"}
BASELINE = {**DIRECT, "model": "transformer"}
HOLDS, FAILS = Target(least=99), Target(most=50)


def _row(
    name: str,
    task: str | MadeFile,
    settings: Layer,
    target: Target | None,
    test: str = "test",
    test_file: MadeFile | None = None,
) -> Iterator[Entry]:
    size = Entry((name, test), "examples", task, settings, size_of(test), test_file=test_file)
    yield replace(size, style=MOST)
    yield replace(
        size, column="exact match", read=on_test(test), style=Style(digits=2), target=target
    )
    seconds = of_training("wall_seconds")
    yield replace(size, column="training, s", read=seconds, style=MOST, target=Target(most=600))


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

EXPERIMENTS = (
    Experiment("own-tasks", "Users' tasks: exact match, in %", ("cell", "test set"), ENTRIES),
)
