"""Few real pairs, read from their files as they are, beside published scores.

    iterdec reproduce benchmarks/experiments/small_data.py:experiment --out OUT --data DATA

DATA holds inflection/, g2p/, strings/ and formats/.
"""

from collections.abc import Iterator
from dataclasses import replace

from public_files import copied

from iterdec.core.settings import Overrides
from iterdec.experiments.cells import MadeFile
from iterdec.experiments.experiment import Entry, Experiment, Style, Target, of_training, on_test

ENSEMBLE = {"ensemble": 5}

INFLECTION = {  # One transducer of 2018 with 100 rows, and the winner of 2017 with 100 and 1,000.
    "english": (89.4, 89.7, 94.1),
    "german": (63.8, 67.1, 79.1),
    "finnish": (18.4, 19.7, 75.5),
    "turkish": (37.3, 42.0, 89.0),
    "navajo": (17.9, 20.4, 50.8),
}
G2P = {"ady": 78, "gre": 79, "ice": 88, "ita": 81, "khm": 66}  # The baseline of 2021.
STRINGS = {
    **dict.fromkeys(["dr-name", "firstname", "initials"], 1),
    **dict.fromkeys(["name-combine-3", "reverse-name"], 2),
    **{f"phone-{number}": 1 for number in (1, 3, 5, 7, 9)},
}
"""Each with its number of source columns."""


def _row(
    label: tuple[str, str],
    train: MadeFile,
    settings: Overrides,
    published: float | None = None,
    least: float | None = None,
    seconds: int = 300,
) -> Iterator[Entry]:
    entry = Entry(label, "one model", train, settings, on_test("test"))
    entry = replace(entry, style=Style(beside="seeds"), seeds=3 if label[1] == "dates" else 1)
    yield replace(entry, published=published, target=Target(least) if least else None)
    yield entry.beside("updates", of_training("updates"))
    yield entry.beside("training, s", of_training("wall_seconds"), seconds)
    yield entry.beside("the winner's, s", of_training("seconds"))


def _ensemble(
    label: tuple[str, str], train: MadeFile, settings: Overrides, published: float
) -> Entry:
    choices = {**settings, **ENSEMBLE}
    return Entry(label, "5 models", train, choices, on_test("test"), published=published, seeds=1)


def _inflection(language: str, size: str) -> tuple[MadeFile, Overrides]:
    train, valid, test = (
        copied(f"inflection/{language}-{part}")
        for part in (f"train-{size}", "dev", "uncovered-test")
    )
    return train, {"feature_column": "3", "valid": valid, "test": test}


def _entries() -> Iterator[Entry]:
    for language, (single, ensemble, _) in INFLECTION.items():
        label = "inflection 100", language
        yield from _row(label, *_inflection(language, "low"), single)
        yield _ensemble(label, *_inflection(language, "low"), ensemble)
    for language, (*_, published) in INFLECTION.items():
        yield from _row(("inflection 1000", language), *_inflection(language, "medium"), published)
    yield from _row(("inflection 10000", "german"), *_inflection("german", "high"))
    for language, published in G2P.items():
        train, valid, test = (
            copied(f"g2p/{language}_{one}.tsv") for one in ("train", "dev", "test")
        )
        settings: Overrides = {"valid": valid, "test": test}
        yield from _row(("G2P 800", language), train, settings)
        yield _ensemble(("G2P 800", language), train, settings, published)
    for name, columns in STRINGS.items():
        path = f"strings/{name}.tsv"
        settings = {"test": copied(path, "from-21-", slice(20, None))}
        if columns > 1:
            settings = {**settings, "source_column": ("1", "2")}
        train = copied(path, "first-5-", slice(5))
        yield from _row(("strings 5", name), train, settings, least=95, seconds=90)
    for name, rows, least in ("identifiers", 20, 98), ("dates", 50, 80):
        train, test = (copied(f"formats/{name}-{part}.csv") for part in (rows, "test"))
        yield from _row((f"formats {rows}", name), train, {"test": test}, least=least)


experiment = Experiment(
    "small-data",
    "Few real pairs: exact match, in %",
    ("data and rows", "file"),
    list(_entries()),
    published_by="beside one model with 100 rows, a single transducer of Makarov and "
    "Clematide, 2018; for other inflection, the ensemble of 15 by Makarov, Ruzsics and "
    "Clematide that won in 2017; for G2P, the ensemble that was the baseline of 2021",
    notes=["One model is the plain command, given only the columns and the dev and test files."],
    seeds=(0, 1, 2),
)
