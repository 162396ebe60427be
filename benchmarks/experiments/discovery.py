"""Steps discovered from plain files of pairs, beside one step, held against targets.

    iterdec reproduce benchmarks/experiments/discovery.py:experiment --out OUT --data DATA

DATA holds pcfg/, scan/, listops/ and inflection/.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from languages import LANGUAGES
from public_files import below, official_pairs

from iterdec.core.settings import Overrides
from iterdec.core.steps import Example, Unit, spell, tokenise
from iterdec.experiments.cells import MadeFile
from iterdec.experiments.experiment import (
    EACH_SEED,
    Entry,
    Experiment,
    Target,
    of_training,
    on_test,
)
from iterdec.files.text import read_records
from iterdec.files.writing import write_pairs
from iterdec.tasks.splits import make_splits
from iterdec.training.plan import resolve

Make = Callable[[int, Path | None], Iterable[Example]]
"""Takes the cell's seed and the folder given as --data."""

TEST_EXAMPLES, LISTOPS_EXAMPLES = 500, 50_000
MOST_MB = 2048
# A weak model runs on without end. These limits lie above all that a right trace needs.
LIMITS = {"max_steps": 1024, "max_length": 1024}
SHORT_LIMITS = {"max_steps": 256, "max_length": 256}
UNSTEADY = {
    ("SCAN MCD1", "official"),
    ("prefix", "few"),
    ("melodies", "clean"),
    ("conditions", "few"),
}
"""The rows that get three seeds."""
SMALL = [name for name in LANGUAGES if name not in ("listops", "parity")]


def _file(name: str, make: Make, unit: Unit = "words", official: bool = False) -> MadeFile:
    def write(path: Path, seed: int, root: Path | None) -> None:
        pairs = ((spell(one.source, unit), spell(one.answer, unit)) for one in make(seed, root))
        write_pairs(path, pairs)

    return MadeFile(f"{name}.csv", write, official)


def _programs(split: str, seed: int, root: Path | None) -> list[Example]:
    return make_splits(*resolve(f"pcfg/{split}", "fast", {"seed": seed})).train


def _listops_test(seed: int, root: Path | None) -> list[Example]:
    def parse(line: str) -> Example:
        answer, _, source = line.partition("\t")
        # Round brackets would give the parse away.
        return Example(tokenise(source.replace("(", "").replace(")", "")), tokenise(answer))

    path = below(root, "listops/test_d20s.tsv")
    return read_records(path, parse, "an answer, a tab and an expression")


def _listops_train(seed: int, root: Path | None) -> list[Example]:
    tested = {one.source for one in _listops_test(seed, root)}
    drawn = LANGUAGES["listops"].train(seed, LISTOPS_EXAMPLES)
    return [one for one in drawn if one.source not in tested]


def _inflection(name: str, seed: int, root: Path | None) -> list[Example]:
    """Each tag and each letter is a word, with the tags first."""

    def parse(line: str) -> Example:
        lemma, form, tags = line.replace(" ", "_").split("\t")
        return Example((*tags.split(";"), *lemma), tuple(form))

    return read_records(below(root, f"inflection/{name}"), parse, "a lemma, a form and tags")


def _row(
    label: tuple[str, str],
    train: MadeFile,
    test: MadeFile,
    least: float | None,
    minutes: int = 10,
    limits: Overrides = SHORT_LIMITS,
    tokens: Unit | None = None,
) -> Iterator[Entry]:
    entry = Entry(label, "plain command", train, limits, on_test("test"), test_file=test)
    if label[0].startswith(("SCAN", "ListOps")):  # The rules could make up their test sources.
        entry = replace(entry, settings={**limits, "test": test}, test_file=None)
    entry = replace(entry, style=EACH_SEED, seeds=3 if label in UNSTEADY else 1)
    yield replace(entry, target=Target(least) if least else None)
    direct = {**limits, "scheme": "direct", **({"tokens": tokens} if tokens else {})}
    yield replace(entry, column="one step", settings=direct, seeds=1, test_file=test)
    yield entry.beside("updates", of_training("updates"))
    yield entry.beside("training, s", of_training("wall_seconds"), 60 * minutes)
    yield entry.beside("peak MB", of_training("peak_mb"), MOST_MB)


def _language(
    name: str, data: str, least: float | None, count: int = 10_000, noise: float = 0
) -> Iterator[Entry]:
    language = LANGUAGES[name]
    unit, stem = language.tokens, f"{name}-{count}{'-noisy' * bool(noise)}"
    train = _file(stem, lambda seed, _: language.train(seed, count, noise), unit)
    test = _file(f"{name}-test", lambda *_: language.test(0, TEST_EXAMPLES), unit)
    return _row((name, data), train, test, least, tokens=unit)


def _entries() -> Iterator[Entry]:
    for split in "productivity", "systematicity":
        train = _file(split, partial(_programs, split))
        test = official_pairs(f"{split}-test.tsv", f"pcfg/{split}", "test")
        yield from _row((f"PCFG {split}", "generated"), train, test, 99.5, limits=LIMITS)
    for label, split, least in ("length", "length", 99.5), ("MCD1", "mcd1", 95):
        train = official_pairs(f"scan-{split}.tsv", f"scan/{split}")
        test = official_pairs(f"scan-{split}-test.tsv", f"scan/{split}", "test")
        yield from _row((f"SCAN {label}", "official"), train, test, least)
    train = _file("listops", _listops_train, official=True)
    test = _file("listops-test", _listops_test, official=True)
    yield from _row(("ListOps", "generated"), train, test, 95, minutes=30, limits=LIMITS)
    for name in SMALL:
        yield from _language(name, "clean", 99)
        yield from _language(name, "noisy", 97, noise=0.02)
        yield from _language(name, "few", None, count=1000)
    yield from _language("parity", "clean", 99)
    train, test = (
        _file(name, partial(_inflection, name), official=True)
        for name in ("german-train-medium", "german-uncovered-test")
    )
    yield from _row(("German inflection", "official"), train, test, None)


experiment = Experiment(
    "discovery",
    "Steps discovered from pairs: exact match, in %",
    ("task", "pairs"),
    list(_entries()),
    notes=[
        "A small language has 10,000 pairs (clean), the same with 2% wrong answers (noisy), "
        "or 1,000 (few). It is tested at 4 times their size, and parity at 10 times. Made-up "
        "sources reach twice their size. A task with no augmented examples below was measured "
        "without them.",
        "The plain command has no flags, except `--test` for SCAN and ListOps, so that no made-up "
        "source is a test source. Updates, seconds and memory are its own. One step is the span "
        "model with `--scheme direct`. A row with 1 update was won by the cursors, not by steps.",
    ],
    seeds=(0, 1, 2),
)
