"""Charts as inline SVG. They hold no text of a user's: the page writes titles and legends."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from iterdec.evaluation.report.comparisons import Series
from iterdec.evaluation.scores import Score
from iterdec.runs.records import Metrics

BINS = 12
BIN_EXAMPLES = 8
MARKED_POINTS = 30

# Okabe and Ito's colours. Shapes tell runs apart too, and the two cycles differ in length.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))
MUTED = "#5b6673"

STYLE = {
    "axes.edgecolor": "#b6bec8",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.labelcolor": MUTED,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "grid.color": "#e4e8ec",
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "xtick.color": "#b6bec8",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
}


class Look(NamedTuple):
    colour: str
    marker: str
    glyph: str


def look(run: int) -> Look:
    return Look(COLOURS[run % len(COLOURS)], *MARKERS[run % len(MARKERS)])


def accuracy(series: Sequence[Series], label: str, name: str) -> Markup:
    """Exact match with its interval, in bins that the runs share."""
    keys = [key for one in series for key in one.scores]
    width = (max(keys) - min(keys)) // BINS + 1
    # No bin holds examples from both sides of the end of the first training range.
    edge = next((one.trained[1] + 1 for one in series if one.trained), 0)
    with _axes(label, name) as axes:
        for one in series:
            places, scores = zip(*_binned(one.scores, edge, width), strict=True)
            low, high = zip(*(score.interval for score in scores), strict=True)
            axes.vlines(places, low, high, color=look(one.run).colour, alpha=0.3, linewidth=2.5)
            _line(axes, one.run, places, [score.exact_match for score in scores])
        _mark_training(axes, series)
        _as_shares(axes)
        return _svg(axes)


def validation(histories: Sequence[Sequence[Metrics]]) -> Markup:
    with _axes("updates", "validation") as axes:
        for run, history in enumerate(histories):
            shares = [metrics.valid_exact_match for metrics in history]
            _line(axes, run, [metrics.update for metrics in history], shares)
        axes.set_xlim(left=0)
        _as_shares(axes)
        return _svg(axes)


def loss(histories: Sequence[Sequence[Metrics]]) -> Markup:
    with _axes("updates", "loss") as axes:
        for run, history in enumerate(histories):
            # A loss can round to zero, which a logarithmic axis cannot show.
            training = {one.update: one.train_loss for one in history if one.train_loss > 0}
            valid = {one.update: one.valid_loss for one in history if one.valid_loss > 0}
            colour = look(run).colour
            axes.plot([*training], [*training.values()], color=colour, linestyle="--", linewidth=1)
            _line(axes, run, [*valid], [*valid.values()])
        axes.set_xlim(left=0)
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        if high < 100 * low:  # Powers of ten alone would leave too few labels.
            axes.set_ylim(low, max(high, 10 * low))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
        return _svg(axes)


def _binned(scores: dict[int, Score], edge: int, width: int) -> Iterator[tuple[float, Score]]:
    """Each bin's score, at the mean of its examples' keys. Sparse bins join a neighbour."""

    def count(keys: list[int]) -> int:
        return sum(scores[key].examples for key in keys)

    least = min(BIN_EXAMPLES, count(list(scores)) // BINS)
    for _, side in groupby(scores, lambda key: key < edge):
        bins: list[list[int]] = []
        for _, members in groupby(side, lambda key: (key - edge) // width):
            if not bins or count(bins[-1]) >= least:
                bins.append([])
            bins[-1] += members
        if len(bins) > 1 and count(bins[-1]) < least:
            bins[-2:] = [bins[-2] + bins[-1]]
        for keys in bins:
            place = sum(key * scores[key].examples for key in keys) / count(keys)
            yield place, Score(count(keys), sum(scores[key].correct for key in keys))


def _mark_training(axes: Axes, series: Sequence[Series]) -> None:
    """Shade what every run was trained on. Where runs differ, each also gets a bar above."""
    ranges = {one.run: one.trained for one in series if one.trained}
    lows, highs = zip(*ranges.values(), strict=True)
    above = axes.get_xaxis_transform()
    if max(lows) <= min(highs):
        axes.axvspan(max(lows) - 0.5, min(highs) + 0.5, color="#eef1f4", linewidth=0, zorder=0)
    bars = ranges if len(set(ranges.values())) > 1 else {}
    for level, (run, (low, high)) in enumerate(bars.items(), 1):
        ends, height = (low - 0.5, high + 0.5), 1 + 0.025 * level
        axes.plot(ends, (height, height), color=look(run).colour, transform=above, clip_on=False)
    height = 1.03 + 0.025 * len(bars)
    axes.text(min(lows) - 0.5, height, "training range", color=MUTED, transform=above)


def _line(axes: Axes, run: int, places: Sequence[float], values: Sequence[float]) -> None:
    colour, marker, _ = look(run)
    every = len(places) // MARKED_POINTS + 1
    axes.plot(places, values, color=colour, marker=marker, markevery=every)


def _as_shares(axes: Axes) -> None:
    axes.set_ylim(-0.04, 1.04)
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))


@contextmanager
def _axes(label: str, name: str) -> Iterator[Axes]:
    """In our style, whatever the user's matplotlibrc says. `name` keeps charts' ids apart."""
    with style.context(["default", STYLE, {"svg.hashsalt": name}]):
        axes = Figure(figsize=(5.4, 2.35), layout="constrained").subplots()
        axes.set_xlabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        yield axes


def _svg(axes: Axes) -> Markup:
    figure, file = axes.figure, io.StringIO()
    assert isinstance(figure, Figure)
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    text = file.getvalue()
    # Every chart numbers its groups alike, and ids in one page must differ.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))
