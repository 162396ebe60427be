"""From measured cells to an experiment's table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from iterdec.experiments.formats import Table, Value
from iterdec.experiments.notes import CAPPED, data_of_cell, notes
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Record, Records
from iterdec.experiments.spreads import NOT_RUN, Spread, measured, points, spread_of

STEP_HEADING = "operations"

Rows = tuple[list[list[str]], list[list[Value]]]
"""A table's `rows` and its `data`."""


def make_table(plan: Plan, records: Records) -> Table:
    make = {"failures": _failures, "curves": _curves, "cases": _cases}
    rows, data = make.get(plan.experiment.form, _scores)(plan, records)
    return Table(plan.experiment.title, rows, data, list(notes(plan, records)))


SPREAD_FIELDS = ("mean", "standard_deviation", "seeds")
DATA_FIELDS = ("training_data", "test_data")


def _scores(plan: Plan, records: Records) -> Rows:
    headings = plan.experiment.headings
    texts: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    data: list[list[Value]] = [[*headings, "column", *SPREAD_FIELDS, "published", *DATA_FIELDS]]
    for entry, cells in plan.entries:
        spread, digits = spread_of(entry, cells, records), entry.style.digits
        published = "" if entry.published is None else f" ({entry.published:,.{digits}f})"
        mark = CAPPED * any(record.is_capped for record in measured(cells, records))
        texts[entry.row][entry.column] = spread.text(len(cells)) + mark + published
        origin = data_of_cell(cells[0].definition)
        data.append([*entry.row, entry.column, *spread.fields(), entry.published, *origin])
    columns = list(dict.fromkeys(entry.column for entry, _ in plan.entries))
    rows = [[*row, *(own.get(column, "") for column in columns)] for row, own in texts.items()]
    return [[*headings, *columns], *rows], data


def _cases(plan: Plan, records: Records) -> Rows:
    """The scores, with a row for each case that the measured cells name."""

    def on_case(case: str, record: Record) -> float | None:
        correct, examples = record.tests[test].by_case.get(case, (0, 0))
        return 100 * correct / examples if examples else None

    [test] = plan.experiment.entries[0].row
    cases = sorted({case for record in records.values() for case in record.tests[test].by_case})
    entries = [
        (replace(entry, row=(case,), read=partial(on_case, case)), cells)
        for case in cases
        for entry, cells in plan.entries
    ]
    return _scores(replace(plan, entries=[*plan.entries, *entries]), records)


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
