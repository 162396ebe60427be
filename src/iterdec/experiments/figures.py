"""An experiment as a plot, with a panel for each first label of a row."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iterdec.experiments.notes import data_of_cell
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Records
from iterdec.experiments.tables import NOT_RUN, STEP_HEADING, Spread, measured, points


def draw(plan: Plan, records: Records) -> Figure:
    panels = list(dict.fromkeys(entry.row[0] for entry in plan.experiment.entries))
    figure = (_curves if plan.experiment.curves else _bars)(plan, records, panels)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    train, test = data_of_cell(plan.cells()[0].definition)
    origin = f"Budget {plan.budget}; {train} training data, {test} test data."
    figure.suptitle(plan.experiment.title)
    spread = " Whiskers: sample standard deviation over seeds." * (len(plan.seeds) > 1)
    figure.supxlabel(origin + spread, fontsize="small")
    return figure


def _bars(plan: Plan, records: Records, panels: list[str]) -> Figure:
    """A group for each row, and in it a bar for each column."""
    figure = Figure(figsize=(4.8 * len(panels), 4), layout="constrained")
    [row] = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for panel, axes in zip(panels, row, strict=True):
        spreads = {
            (", ".join(entry.row[1:]), entry.column): Spread(
                [entry.read(record) for record in measured(cells, records)]
            )
            for entry, cells in plan.entries
            if entry.row[0] == panel
        }
        groups, columns = (list(dict.fromkeys(part)) for part in zip(*spreads, strict=True))
        width = 0.84 / len(columns)
        for place, column in enumerate(columns):
            found = [spreads[group, column] for group in groups]
            bars = axes.bar(
                [at + (place - (len(columns) - 1) / 2) * width for at in range(len(groups))],
                [one.mean if one.values else 0 for one in found],
                width,
                yerr=[one.deviation or 0 for one in found] if len(plan.seeds) > 1 else None,
                label=column,
            )
            labels = [one.mean_text() if one.values else NOT_RUN for one in found]
            axes.bar_label(bars, labels, fontsize="x-small")
        axes.set_xticks(range(len(groups)), groups)
        axes.set(title=panel, xlabel=plan.experiment.headings[-1], ylim=(0, 122))
        axes.set_yticks(range(0, 101, 25))
        axes.legend(frameon=False, ncols=len(columns), loc="upper center", fontsize="small")
    row[0].set_ylabel("exact match, %")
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
            seeds = f"{len(found)} seed{'s' * (len(found) > 1)}" if found else NOT_RUN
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
