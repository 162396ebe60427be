"""What an experiment is made of, whether it is the paper's or a user's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from iterdec.core.settings import Overrides
from iterdec.experiments.cells import MadeFile
from iterdec.experiments.records import Group, Record

Reading = Callable[[Record], float | None]
"""None where a cell does not have the figure."""


@dataclass(frozen=True)
class Style:
    """How the seeds' figures become one, and what is shown beside it."""

    combine: Callable[[Sequence[float]], float] = fmean
    digits: int = 1
    beside: Literal["deviation", "seeds", "nothing"] = "deviation"


MEAN, EACH_SEED, MOST = Style(), Style(fmean, 2, "seeds"), Style(max, 0, "nothing")


@dataclass(frozen=True)
class Target:
    """Bounds on an entry's figure. A miss is noted under the table, and fails the command."""

    least: float | None = None
    most: float | None = None


@dataclass(frozen=True)
class Entry:
    """One place in a table. Each seed makes a cell of it, and entries may share their cells."""

    row: tuple[str, ...]
    column: str
    task: str | MadeFile
    settings: Overrides
    """Those of `train`, those of `Scoring`, and `preset`. With no scheme, `train` chooses."""
    read: Reading
    recipe: str = ""
    """Which of a budget's recipes is laid over the settings."""
    published: float | None = None
    style: Style = MEAN
    target: Target | None = None
    seeds: int | None = None
    """Only this many of the experiment's."""
    test_file: MadeFile | None = None
    """To score on, as the test set named `test`."""

    def beside(self, column: str, read: Reading, most: float | None = None) -> "Entry":
        """A count from the same cells."""
        target = None if most is None else Target(most=most)
        return replace(self, column=column, read=read, style=MOST, target=target)


@dataclass(frozen=True)
class Curve:
    """A quantity to plot against the number of steps."""

    label: str
    value: Callable[[Group, int], float]


@dataclass(frozen=True)
class Lengths:
    """A panel of exact match against length."""

    axis: str
    trained: int
    sizes: Mapping[str, float]
    """By the last label of a row."""


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    headings: tuple[str, ...]
    """Of the parts of an entry's `row`."""
    entries: Sequence[Entry]
    form: Literal["scores", "counts", "failures", "curves", "cases"] = "scores"
    """Counts need no training. Failures and curves are those of the test set named `test`. Cases
    are those of the test set that the row names."""
    curves: Sequence[Curve] = ()
    lengths: Mapping[str, Lengths] = field(default_factory=dict)
    """By the first label of a row. They plot the columns that are shown seed by seed."""
    notes: Sequence[str] = ()
    published_by: str = "Ruiz, Ainslie and Ontañón, 2021"
    seeds: Sequence[int] | None = None
    """By default, the budget's."""

    @property
    def has_plot(self) -> bool:
        return bool(self.curves or self.lengths)


def on_test(name: str) -> Reading:
    return lambda record: record.tests[name].percent


def size_of(name: str) -> Reading:
    return lambda record: record.tests[name].examples


def of_training(name: Literal["updates", "seconds", "wall_seconds", "peak_mb"]) -> Reading:
    return lambda record: getattr(record.training, name)


def on_training_sample(record: Record) -> float | None:
    return record.train.percent if record.train else None
