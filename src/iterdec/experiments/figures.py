"""An experiment's curves as a plot, with a panel for each first label of a row."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iterdec.core.errors import counted
from iterdec.experiments.notes import data_of_cell
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Records
from iterdec.experiments.spreads import NOT_RUN, measured, points
from iterdec.experiments.tables import STEP_HEADING


def draw(plan: Plan, records: Records) -> Figure:
    """A row of panels for each curve, and in it a line for each row of the table."""
    experiment = plan.experiment
    panels = list(dict.fromkeys(entry.row[0] for entry in experiment.entries))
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
            axes.spines[["top", "right"]].set_visible(False)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for panel, top, bottom in zip(panels, grid[0], grid[-1], strict=True):
        top.set_title(panel)
        top.legend(frameon=False)
        bottom.set_xlabel(f"number of {STEP_HEADING}")
    train, test = data_of_cell(plan.cells()[0].definition)
    origin = f"Budget {plan.budget}; {train} training data, {test} test data."
    spread = " Whiskers: sample standard deviation over seeds." * (len(plan.seeds) > 1)
    figure.suptitle(experiment.title)
    figure.supxlabel(origin + spread, fontsize="small")
    return figure


def as_image(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    # Without a date, the same cells give the same file.
    metadata = {"CreationDate": None} if kind == "pdf" else None
    figure.savefig(content, format=kind, dpi=150, metadata=metadata)
    return content.getvalue()
