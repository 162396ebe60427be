"""The plain command on other kinds of task.

    iterdec reproduce benchmarks/experiments/other_kinds.py:experiment --out OUT --data DATA

DATA holds scan/, cogs/ and formats/. The other files are generated, as were the dates.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from public_files import copied, official_pairs

from iterdec.experiments.cells import MadeFile
from iterdec.experiments.experiment import Entry, Experiment, of_training, on_test
from iterdec.files.writing import write_pairs

TEST_ROWS = 500
ONES = "one two three four five six seven eight nine".split()  # noqa: SIM905
TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905


def in_words(number: int) -> str:
    for size, name in (1000, "thousand"), (100, "hundred"):
        if number >= size:
            return f"{in_words(number // size)} {name} {in_words(number % size)}".strip()
    if number >= 20:
        return f"{TENS[number // 10 - 2]} {in_words(number % 10)}".strip()
    return ["", *ONES, *TEENS][number]


def number_words(rng: Random) -> tuple[str, str]:
    number = rng.randrange(1, 10 ** rng.randint(2, 6))
    return str(number), in_words(number)


def backwards(rng: Random) -> tuple[str, str]:
    text = "".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 12)))
    return text, text[::-1]


def complement(rng: Random) -> tuple[str, str]:
    text = "".join(rng.choices("ACGT", k=rng.randint(10, 40)))
    return text, text.translate(str.maketrans("ACGT", "TGCA"))


def verdict(rng: Random) -> tuple[str, str]:
    """A label that depends on one word, and on whether `not` stands before it."""
    words = [f"w{rng.randrange(300)}" for _ in range(rng.randint(3, 12))]
    is_good, is_denied = rng.random() < 0.5, rng.random() < 0.3
    word = rng.choice(("good", "fine", "great") if is_good else ("bad", "poor", "awful"))
    words.insert(rng.randrange(len(words)), "not " * is_denied + word)
    return " ".join(words), "negative" if is_good == is_denied else "positive"


def _drawn(draw: Callable[[Random], tuple[str, str]], rows: int) -> Iterator[MadeFile]:
    """A training file and a test file, which share no source."""
    for name, part in ("train", slice(rows)), ("test", slice(rows, None)):

        def write(path: Path, seed: int, root: Path | None, part: slice = part) -> None:
            rng, pairs = Random(draw.__name__), {}
            while len(pairs) < rows + TEST_ROWS:
                pairs.update([draw(rng)])
            write_pairs(path, [*pairs.items()][part])

        yield MadeFile(f"{draw.__name__}-{name}.csv", write)


FILES = {
    "numbers in words": _drawn(number_words, 1000),
    "letters backwards": _drawn(backwards, 400),
    "complement of DNA": _drawn(complement, 200),
    "labels for sentences": _drawn(verdict, 2000),
    "dates in 8 formats": (copied(f"formats/dates-{part}.csv") for part in (300, "test")),
    "SCAN simple": (
        official_pairs("scan-simple.tsv", "scan/simple"),
        official_pairs("scan-simple-test.tsv", "scan/simple", "test"),
    ),
    "COGS": (copied(f"cogs/{part}.tsv", "cogs-") for part in ("train", "test")),
}


def _entries() -> Iterator[Entry]:
    for name, (train, test) in FILES.items():
        entry = Entry((name,), "plain command", train, {}, on_test("test"), test_file=test)
        if name == "SCAN simple":
            entry = replace(entry, settings={"test": test}, test_file=None)
        yield entry
        yield entry.beside("rows", lambda record: record.counts.examples)
        yield entry.beside("training, s", of_training("wall_seconds"))
        yield entry.beside("the winner's, s", of_training("seconds"))


experiment = Experiment(
    "other-kinds",
    "The plain command on other kinds of task: exact match, in %",
    ("task",),
    list(_entries()),
    notes=["SCAN has `--test`, so that no made-up source is a test source."],
    seeds=(0,),
)
