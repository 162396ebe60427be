"""An experiment as a plot, with a panel for each first label of a row."""

import io
import math
from collections import defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iterdec.core.errors import counted
from iterdec.experiments.experiment import EACH_SEED
from iterdec.experiments.notes import data_of_cell
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Records
from iterdec.experiments.spreads import NOT_RUN, measured, points, spread_of
from iterdec.experiments.tables import STEP_HEADING


def draw(plan: Plan, records: Records) -> Figure:
    experiment = plan.experiment
    panels = list(dict.fromkeys(entry.row[0] for entry in experiment.entries))
    make = _lengths if experiment.lengths else _curves
    figure = make(plan, records, panels)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    if not experiment.lengths:  # Those mix kinds of test data, and have no whiskers.
        train, test = data_of_cell(plan.cells()[0].definition)
        origin = f"Budget {plan.budget}; {train} training data, {test} test data."
        figure.suptitle(experiment.title)
        spread = " Whiskers: sample standard deviation over seeds." * (len(plan.seeds) > 1)
        figure.supxlabel(origin + spread, fontsize="small")
    return figure


def _lengths(plan: Plan, records: Records, panels: list[str]) -> Figure:
    """A line for each scheme, from the trained lengths outwards."""
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    for panel, axes in zip(panels, figure.subplots(1, len(panels), sharey=True), strict=True):
        lengths = plan.experiment.lengths[panel]
        lines: dict[str, dict[float, float]] = defaultdict(dict)
        for entry, cells in plan.entries:
            if entry.row[0] == panel and entry.row[1] in lengths.sizes and entry.style is EACH_SEED:
                spread = spread_of(entry, cells, records)
                mean = spread.mean if spread.values else math.nan
                lines[entry.column][lengths.sizes[entry.row[1]]] = mean
        for (label, line), style in zip(lines.items(), ("o-", "s--"), strict=True):
            axes.plot(list(line), list(line.values()), style, label=label, markersize=5)
        trained = lengths.trained
        ticks = sorted({trained, *(size for size in lengths.sizes.values() if size % 1 == 0)})
        left = trained * (trained / ticks[-1]) ** 0.15
        axes.set(title=panel, xlabel=lengths.axis, xscale="log", ylim=(-5, 105))
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
        axes.axvspan(left, trained, color="0.92", label="trained lengths")
        axes.set_xlim(left=left)
    figure.axes[0].set_ylabel("exact match, %")
    figure.axes[0].legend(frameon=False, loc="center right")
    return figure


def _curves(plan: Plan, records: Records, panels: list[str]) -> Figure:
    """A row of panels for each curve, and in it a line for each row of the table."""
    experiment = plan.experiment
    lines = list(dict.fromkeys(entry.row[1:] for entry in experiment.entries))
    size = (4.8 * len(panels), 3.1 * len(experiment.curves) + 0.6)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(
        len(experiment.curves), len(panels), sharex="col", sharey="row", squeeze=False
    )
    for curve, row in zip(experiment.curves, grid, strict=True):
        for entry, cells in plan.entries:
            found = measured(cells, records)
            values = points(curve, found)
            seeds = counted(len(found), "seed") if found else NOT_RUN
            row[panels.index(entry.row[0])].errorbar(
                list(values),
                [spread.mean for spread in values.values()],
                [spread.deviation or 0 for spread in values.values()] or None,
                label=f"{', '.join(entry.row[1:])} ({seeds})",
                color=f"C{lines.index(entry.row[1:])}",
                marker="o",
                markersize=3,
                elinewidth=0.8,
            )
        row[0].set_ylabel(curve.label)
        row[0].set_ylim(bottom=0)
        for axes in row:
            axes.grid(alpha=0.3)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for panel, top, bottom in zip(panels, grid[0], grid[-1], strict=True):
        top.set_title(panel)
        top.legend(frameon=False)
        bottom.set_xlabel(f"number of {STEP_HEADING}")
    return figure


def as_image(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    # Without a date, the same cells give the same file.
    metadata = {"CreationDate": None} if kind == "pdf" else None
    figure.savefig(content, format=kind, dpi=150, metadata=metadata)
    return content.getvalue()
