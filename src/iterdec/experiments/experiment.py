"""What an experiment is made of, whether it is the paper's or a user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from iterdec.core.settings import Layer
from iterdec.experiments.records import Group, Record

Reading = Callable[[Record], float]


@dataclass(frozen=True)
class Entry:
    """One place in a table. Each seed makes a cell of it, and entries may share their cells."""

    row: tuple[str, ...]
    column: str
    task: str
    settings: Layer
    """Those of `train`, those of `Scoring`, and `preset`."""
    read: Reading
    recipe: str = ""
    """Which of a budget's recipes is laid over the settings."""
    published: float | None = None


@dataclass(frozen=True)
class Curve:
    """A quantity to plot against the number of steps."""

    label: str
    value: Callable[[Group, int], float]


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    headings: tuple[str, ...]
    """Of the parts of an entry's `row`."""
    entries: Sequence[Entry]
    form: Literal["scores", "bars", "counts", "failures", "curves"] = "scores"
    """Bars are scores with a plot. Counts need no training. Failures and curves are those of the
    test set named `test`."""
    curves: Sequence[Curve] = ()
    notes: Sequence[str] = ()
    seeds: Sequence[int] | None = None
    """By default, the budget's."""


def on_test(name: str) -> Reading:
    return lambda record: record.tests[name].percent


def on_training_sample(record: Record) -> float:
    assert record.train is not None
    return record.train.percent
