"""Train on inputs at the edge of the stated limits, against targets for time and memory.

    python benchmarks/limits.py [NAME ...] [--slow]

Each training runs in a fresh process on one thread, so use an idle machine with Linux or macOS.
To add a row, write a function of a scratch folder that yields `Row`s, and list it in `CHECKS`.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

import tyro

Pair = tuple[Sequence[str], Sequence[str]]

TRAIN = """
import json, resource, sys, tempfile, time
import iterdec

task, settings, warm = json.loads(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    if warm:  # So that imports and compiling do not flatter a ratio.
        small = {"updates": 1, "examples": 20, "valid_examples": 1, "quiet": True}
        iterdec.train("cartesian", folder + "/warm", **small)
    began, refusal = time.perf_counter(), ""
    try:
        iterdec.train(task, folder + "/run", device="cpu", **settings)
    except iterdec.InputError as error:
        refusal = str(error)
    seconds = time.perf_counter() - began
unit = 1 if sys.platform == "darwin" else 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
print(json.dumps([seconds, peak / 1e9, refusal]))
"""

ENDLESS = """
import iterdec

def draw(rng):
    return rng.choices("abcdefgh", k=rng.randint(2, 6))

def count(row):
    return [str(int(row[0]) + 1), *row[1:]] if row[0].isdigit() else ["0", *row * 150]

growing = iterdec.make_task(draw, lambda row: [*row, "x"])
counting = iterdec.make_task(draw, count)
appending = iterdec.make_task(draw, lambda row: ["x"], feedback="all")
"""


class Row(NamedTuple):
    input: str
    found: str
    target: str
    met: bool


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    """The process's peak, torch included."""
    refusal: str
    log: str
    longest_silence: float


def measure(
    task: object, warm: bool = False, may_refuse: bool = False, **settings: object
) -> Measured:
    command = [sys.executable, "-c", TRAIN, json.dumps([task, settings, warm], default=str)]
    times, log = [time.perf_counter()], ""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        for line in process.stderr:
            times.append(time.perf_counter())
            log += line
        result = process.stdout.read()
    if process.returncode:
        sys.exit(f"{task}: status {process.returncode}\n{log}")
    silences = (later - earlier for earlier, later in pairwise([*times, time.perf_counter()]))
    measured = Measured(*json.loads(result), log, max(silences))
    if measured.refusal and not may_refuse:
        sys.exit(measured.refusal)
    return measured


def write(path: Path, pairs: Iterable[Pair], joiner: str = " ") -> Path:
    with path.open("w") as file:
        file.writelines(
            f"{joiner.join(source)}\t{joiner.join(target)}\n" for source, target in pairs
        )
    return path


def plurals(rng: Random, count: int) -> Iterator[Pair]:
    for _ in range(count):
        word = rng.choices(ascii_lowercase, k=rng.randint(6, 9))
        yield word, [*word, "s"]


def among_short(folder: Path, count: int, extra: list[Pair], **settings: object) -> Measured:
    """Other files validate and test, so that the `extra` pairs are sure to be trained on."""
    rng = Random(0)
    valid, test = (
        write(folder / f"{name}.tsv", plurals(rng, 10), "") for name in ("valid", "test")
    )
    train = write(folder / "train.tsv", [*plurals(rng, count), *extra], "")
    return measure(train, model="span", tokens="characters", valid=valid, test=test, **settings)


def letters(count: int, seed: int = 1) -> list[str]:
    return Random(seed).choices(ascii_lowercase, k=count)


def long_row(kind: str, answer: Callable[[list[str]], list[str]], folder: Path) -> Iterator[Row]:
    """Two updates are one pass: a batch of the short rows, and one of the long row."""
    without, medium, long = (
        among_short(folder, 40, [(source, answer(source))] if source else [], updates=2)
        for source in map(letters, (0, 800, 8000))
    )
    name = f"a row of 8,000 tokens among 40, {kind}"
    found = f"{long.gigabytes:.2f} GB, {long.seconds:.0f} s"
    yield Row(name, found, "under 2 GB", long.gigabytes < 2)
    less, more = (1000 * (one.gigabytes - without.gigabytes) for one in (medium, long))
    found = f"{more:.0f} MB against {less:.0f} MB"
    yield Row(
        "the memory that it adds, against 800 tokens", found, "at most 12 times", more <= 12 * less
    )


def vocabulary(folder: Path) -> Iterator[Row]:
    def seconds(size: int) -> float:
        words = [f"w{index % size}" for index in range(100_000)]
        Random(0).shuffle(words)
        sources = (words[start : start + 10] for start in range(0, len(words), 10))
        path = write(folder / "words.tsv", ((source, source[::-1]) for source in sources))
        return measure(path, warm=True, updates=4).seconds

    small, large = seconds(500), seconds(50_000)
    found = f"{large:.1f} s against {small:.1f} s"
    yield Row(
        "50,000 words against 500, for 4 updates", found, "at most 5 times", large <= 5 * small
    )


def outlier(folder: Path) -> Iterator[Row]:
    source = letters(1000)
    without, slowed = (
        among_short(folder, 200, extra, warm=True, updates=15)
        for extra in ([], [(source, [*source, "s"])])
    )
    warned = bool(re.search(r"(line |tsv:)201\b", " ".join(slowed.log.split())))
    yield Row(
        "a pair of 1,000 characters among 200",
        f"{slowed.seconds / without.seconds:.1f} times as slow, {'a' if warned else 'no'} warning",
        "at most twice, or a warning with its line",
        warned or slowed.seconds <= 2 * without.seconds,
    )


def endless(folder: Path) -> Iterator[Row]:
    (folder / "endless.py").write_text(ENDLESS)
    for name in "growing", "counting", "appending":
        run = measure(f"{folder}/endless.py:{name}", may_refuse=True, updates=1)
        found = f"{'refused' if run.refusal else 'trained'} in {run.seconds:.1f} s"
        met = bool(run.refusal) and run.seconds <= 5
        yield Row(f"steps that never end, {name}", found, "refused within 5 s", met)


def million(folder: Path) -> Iterator[Row]:
    path = write(folder / "million.tsv", plurals(Random(0), 1_000_000), "")
    run = measure(path, tokens="characters", updates=1)
    found = f"silent for at most {run.longest_silence:.0f} s of {run.seconds:.0f} s"
    yield Row("a million rows, with the log piped", found, "30 s", run.longest_silence <= 30)


def scaling(folder: Path) -> Iterator[Row]:
    """The plain command, on made-up words with a few rules of pronunciation."""
    sounds = {"th": "TH", "ce": "S EH", "c": "K", "x": "K S", "h": "", "ee": "IY"}

    def pairs(rng: Random, count: int) -> Iterator[Pair]:
        for _ in range(count):
            word = "".join(rng.choices(ascii_lowercase + "aeiou", k=rng.randint(5, 11)))
            parts = re.findall("|".join([*sounds, "."]), word)
            yield word, " ".join(" ".join(sounds.get(one, one.upper()) for one in parts).split())

    small, large = (
        measure(write(folder / "words.tsv", pairs(Random(0), count), ""))
        for count in (50_000, 500_000)
    )
    for name, spec, unit in ("seconds", ".0f", "s"), ("gigabytes", ".2f", "GB"):
        less, more = getattr(small, name), getattr(large, name)
        found = f"{more:{spec}} {unit} against {less:{spec}} {unit}"
        yield Row("500,000 rows against 50,000", found, "at most 10 times", more <= 10 * less)


CHECKS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "reversed": partial(long_row, "reversed", lambda source: source[::-1]),
    "unrelated": partial(long_row, "with an unrelated answer", lambda one: letters(len(one), 2)),
    "vocabulary": vocabulary,
    "outlier": outlier,
    "endless": endless,
    "million": million,
    "scaling": scaling,
}
SLOW = ("unrelated", "million", "scaling")


def main(names: tuple[str, ...] = (), /, slow: bool = False) -> None:
    """Print a table, and exit with 1 if a target is missed.

    Args:
        names: The checks to run; by default all but the slow ones.
        slow: Also run those that take minutes.
    """
    if not CHECKS.keys() >= set(names):
        sys.exit(f"the checks are {', '.join(CHECKS)}")
    print("| input | found | target | met |\n|---|---|---|---|")
    missed = False
    for name in names or [name for name in CHECKS if slow or name not in SLOW]:
        with tempfile.TemporaryDirectory() as folder:
            for row in CHECKS[name](Path(folder)):
                verdict = "yes" if row.met else "**no**"
                print(f"| {row.input} | {row.found} | {row.target} | {verdict} |", flush=True)
                missed |= not row.met
    sys.exit(int(missed))


if __name__ == "__main__":
    tyro.cli(main)
