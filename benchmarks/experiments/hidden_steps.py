"""Tasks whose steps no answer shows, learned from plain files of pairs and tested on long ones.

iterdec reproduce benchmarks/experiments/hidden_steps.py:experiment --out OUT
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from iterdec.experiments.cells import MadeFile
from iterdec.experiments.experiment import (
    EACH_SEED,
    Entry,
    Experiment,
    Style,
    Target,
    of_training,
    on_test,
)
from iterdec.files.writing import write_pairs
from iterdec.tasks import addition, cartesian, chomsky

Pair = tuple[Sequence[str], Sequence[str]]
Draw = Callable[[Random, bool], Pair]
"""Takes whether the pair is for the test. A string is written as it is, and tokens with spaces."""

ROWS, TEST_ROWS = 10_000, 200
MOST_SECONDS, MOST_MB = 600, 2048


def _sum(rng: Random, is_long: bool, digits: int = 100) -> Pair:
    one = addition.draw(rng, digits if is_long else None)
    return "".join(one.source), "".join(one.answer)


def _difference(rng: Random, is_long: bool) -> Pair:
    small, large = sorted(map(int, str(_sum(rng, is_long)[0]).split("+")))
    return f"{large}-{small}", str(large - small)


def _product(rng: Random, is_long: bool) -> Pair:
    one = cartesian.draw(rng, *(10, 10) * is_long)
    return one.source, one.answer


def _chomsky(make: chomsky.Make, rng: Random, is_long: bool) -> Pair:
    one = chomsky.draw(make, chomsky.TESTED if is_long else chomsky.TRAINED, rng)
    return one.source, one.answer


def _file(name: str, draw: Draw, count: int, is_long: bool) -> MadeFile:
    def write(path: Path, seed: int, _: Path | None) -> None:
        rng = Random(f"{name} {0 if is_long else seed}")
        pairs = (draw(rng, is_long) for _ in range(count))
        write_pairs(path, ((_text(source), _text(answer)) for source, answer in pairs))

    return MadeFile(f"{name}.csv", write)


def _text(side: Sequence[str]) -> str:
    return side if isinstance(side, str) else " ".join(side)


def _entry(name: str, test: str, draw: Draw, seeds: int = 1) -> Entry:
    stem = name.replace(" ", "-")
    train, tests = _file(stem, draw, ROWS, False), _file(f"{stem}-test", draw, TEST_ROWS, True)
    entry = Entry((name, test), "plain command", train, {}, on_test("test"), test_file=tests)
    return replace(entry, style=EACH_SEED, seeds=seeds)


def _with_costs(entry: Entry) -> Iterator[Entry]:
    yield entry
    yield entry.beside("training, s", of_training("wall_seconds"), MOST_SECONDS)
    yield entry.beside("peak MB", of_training("peak_mb"), MOST_MB)


def _entries() -> Iterator[Entry]:
    for row in (
        ("sums", "100 digits", _sum),
        ("differences", "100 digits", _difference),
        ("Cartesian product", "10 by 10", _product),
    ):
        yield from _with_costs(replace(_entry(*row, seeds=3), target=Target(99)))
    one_sum = _file("sum-of-1000-digits", partial(_sum, digits=1000), 1, True)
    longest = replace(_entry("sums", "one of 1,000 digits", _sum), test_file=one_sum)
    yield longest
    timed = longest.beside("answering, s", lambda record: record.tests["test"].seconds, 1)
    yield replace(timed, style=Style(max, 2, "nothing"))
    for name, (_, make) in chomsky.MAKERS.items():
        yield from _with_costs(_entry(name, "41 to 500 tokens", partial(_chomsky, make)))


experiment = Experiment(
    "hidden-steps",
    "Hidden steps from pairs: exact match, in %",
    ("task", "test"),
    list(_entries()),
    notes=[
        f"Each file has {ROWS:,} drawn pairs, and each test {TEST_ROWS}. The plain command has no "
        "flags. Training seconds are by the clock, on a core that other work shared.",
    ],
    seeds=(0, 1, 2),
)
