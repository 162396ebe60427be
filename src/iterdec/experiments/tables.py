"""From measured cells to an experiment's table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from iterdec.experiments.cells import Cell
from iterdec.experiments.experiment import Curve
from iterdec.experiments.formats import Table, Value
from iterdec.experiments.notes import data_of_cell, notes
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Record, Records

NOT_RUN = "not run"
STEP_HEADING = "operations"

Rows = tuple[list[list[str]], list[list[Value]]]
"""A table's `rows` and its `data`."""


@dataclass(frozen=True)
class Spread:
    """One quantity, over the seeds that were measured."""

    values: Sequence[float]

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def deviation(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    def mean_text(self, digits: int = 1) -> str:
        """Only a perfect score reads 100."""
        return f"{min(self.mean, 100 - 10**-digits) if self.mean < 100 else self.mean:,.{digits}f}"

    def text(self, seeds: int, digits: int = 1) -> str:
        if not self.values:
            return NOT_RUN
        text = self.mean_text(digits)
        if self.deviation is not None:
            text += f" ± {self.deviation:,.{digits}f}"
        return text if len(self.values) == seeds else f"{text}, {len(self.values)} of {seeds} seeds"

    def fields(self) -> list[Value]:
        """The mean, the standard deviation and the number of seeds."""
        if not self.values:
            return [NOT_RUN, None, 0]
        deviation = None if self.deviation is None else round(self.deviation, 4)
        return [round(self.mean, 4), deviation, len(self.values)]


def make_table(plan: Plan, records: Records) -> Table:
    make = {"failures": _failures, "curves": _curves}.get(plan.experiment.form, _scores)
    rows, data = make(plan, records)
    return Table(plan.experiment.title, rows, data, list(notes(plan, records)))


def measured(cells: Sequence[Cell], records: Records) -> list[Record]:
    return [records[cell.definition] for cell in cells if cell.definition in records]


def points(curve: Curve, found: Sequence[Record]) -> dict[int, Spread]:
    """A curve's value at each number of steps."""
    values = defaultdict(list)
    for record in found:
        for steps, group in record.tests["test"].by_steps.items():
            values[steps].append(curve.value(group, steps))
    return {steps: Spread(values[steps]) for steps in sorted(values)}


SPREAD_FIELDS = ("mean", "standard_deviation", "seeds")
DATA_FIELDS = ("training_data", "test_data")


def _scores(plan: Plan, records: Records) -> Rows:
    headings, digits = plan.experiment.headings, 0 if plan.experiment.form == "counts" else 1
    texts: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    data: list[list[Value]] = [[*headings, "column", *SPREAD_FIELDS, "published", *DATA_FIELDS]]
    for entry, cells in plan.entries:
        spread = Spread([entry.read(record) for record in measured(cells, records)])
        published = "" if entry.published is None else f" ({entry.published:,.{digits}f})"
        texts[entry.row][entry.column] = spread.text(len(cells), digits) + published
        origin = data_of_cell(cells[0].definition)
        data.append([*entry.row, entry.column, *spread.fields(), entry.published, *origin])
    columns = list(dict.fromkeys(entry.column for entry, _ in plan.entries))
    rows = [[*row, *(own.get(column, "") for column in columns)] for row, own in texts.items()]
    return [[*headings, *columns], *rows], data


def _curves(plan: Plan, records: Records) -> Rows:
    headings, curves = plan.experiment.headings, plan.experiment.curves
    rows = [[*headings, STEP_HEADING, "examples", *(curve.label for curve in curves)]]
    data: list[list[Value]] = [
        [*headings, STEP_HEADING, "examples", "column", *SPREAD_FIELDS, *DATA_FIELDS]
    ]
    for entry, cells in plan.entries:
        origin = data_of_cell(cells[0].definition)
        if not (found := measured(cells, records)):
            rows.append([*entry.row, "", "", *[NOT_RUN] * len(curves)])
            data.append([*entry.row, None, None, None, *Spread([]).fields(), *origin])
            continue
        lines = {curve.label: points(curve, found) for curve in curves}
        for steps, group in found[0].tests["test"].by_steps.items():
            texts = (line[steps].text(len(cells)) for line in lines.values())
            rows.append([*entry.row, str(steps), f"{group.examples:,}", *texts])
            data += [
                [*entry.row, steps, group.examples, label, *line[steps].fields(), *origin]
                for label, line in lines.items()
            ]
    return rows, data


def _failures(plan: Plan, records: Records) -> Rows:
    columns = ("seed", "source", "gold", "answer", "first wrong step", "its gold", "its output")
    rows = [[*plan.experiment.headings, *columns]]
    data: list[list[Value]] = [[*rows[0], *DATA_FIELDS]]
    for entry, cells in plan.entries:
        for texts in _mistakes(measured(cells, records)):
            rows.append([*entry.row, *texts, *[""] * (len(columns) - len(texts))])
            data.append([*rows[-1], *data_of_cell(cells[0].definition)])
    return rows, data


def _mistakes(found: Sequence[Record]) -> Iterator[list[str]]:
    if not found:
        yield ["", NOT_RUN]
        return
    seed, mistakes = str(found[0].definition.settings.seed), found[0].tests["test"].mistakes
    if not mistakes:
        yield [seed, "no wrong prediction"]
    for one in mistakes:
        answer = one.answer if one.status == "halted" else f"none ({one.status})"
        step = [str(one.step), one.step_gold, one.step_output] if one.step else []
        yield [seed, one.source, one.gold, answer, *step]
