"""Tasks whose steps no answer shows, learned from plain files of pairs and tested on long ones.

iterdec reproduce benchmarks/experiments/hidden_steps.py:experiment --out OUT
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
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


def _size(rng: Random, is_long: bool, most: int = 10) -> int:
    return 10 * most if is_long else rng.randint(1, most)


def _digits(rng: Random, count: int) -> list[int]:
    return rng.choices(range(10), k=count)


def _joined(digits: Iterable[int]) -> str:
    return "".join(map(str, digits))


def _keyed(rng: Random, is_long: bool) -> Pair:
    """Each digit plus the next of a key that repeats, mod 10."""
    key, text = _digits(rng, _size(rng, is_long, 4)), _digits(rng, _size(rng, is_long))
    sums = ((a + b) % 10 for a, b in zip(text, cycle(key)))
    return f"{_joined(key)}:{_joined(text)}", _joined(sums)


def _run_lengths(rng: Random, is_long: bool) -> Pair:
    runs, letter = [], ""
    for _ in range(_size(rng, is_long, 5)):
        letter = rng.choice([one for one in "abcde" if one != letter])
        runs.append((letter, rng.randint(1, 5)))
    return "".join(one * n for one, n in runs), "".join(f"{one}{n}" for one, n in runs)


def _merge(rng: Random, is_long: bool) -> Pair:
    a, b = (sorted(_digits(rng, _size(rng, is_long, 8))) for _ in "ab")
    return f"{_joined(a)}|{_joined(b)}", _joined(sorted(a + b))


def _palindrome(rng: Random, is_long: bool) -> Pair:
    """Half of them have one letter drawn again."""
    half = rng.choices("abcd", k=_size(rng, is_long, 8))
    text = half + half[::-1][rng.randrange(2) :]
    if rng.randrange(2):
        text[rng.randrange(len(text))] = rng.choice("abcd")
    return text, "yes" if text == text[::-1] else "no"


def _luhn(rng: Random, is_long: bool) -> Pair:
    digits = _digits(rng, _size(rng, is_long))
    total = sum(sum(divmod(one * (2 - at % 2), 10)) for at, one in enumerate(digits[::-1]))
    return _joined(digits), _joined([*digits, -total % 10])


def _prefixes(rng: Random, is_long: bool) -> Pair:
    text = "".join(rng.choices("abcdefgh", k=_size(rng, is_long, 6)))
    return text, ",".join(text[: end + 1] for end in range(len(text)))


LATER = {
    "repeating key": _keyed,
    "run lengths": _run_lengths,
    "merge sorted lists": _merge,
    "palindromes": _palindrome,
    "Luhn digit": _luhn,
    "all prefixes": _prefixes,
}
"""These were written after the method was fixed."""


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
    for name, draw in LATER.items():
        yield from _with_costs(_entry(name, "ten times the size", draw))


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
