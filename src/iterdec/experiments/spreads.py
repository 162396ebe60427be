"""An entry's figure over its seeds, and whether it meets its target."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from iterdec.experiments.budgets import BUDGETS
from iterdec.experiments.cells import Cell
from iterdec.experiments.experiment import MEAN, Curve, Entry, Style
from iterdec.experiments.formats import Value
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Record, Records

NOT_RUN = "not run"


@dataclass(frozen=True)
class Spread:
    """One quantity, over the seeds that were measured."""

    values: Sequence[float]
    style: Style = MEAN
    absent: str = NOT_RUN

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def figure(self) -> float:
        return self.style.combine(self.values)

    @property
    def deviation(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    def written(self, value: float) -> str:
        """Only a perfect score reads 100."""
        digits = self.style.digits
        return f"{min(value, 100 - 10**-digits) if value < 100 else value:,.{digits}f}"

    def text(self, seeds: int) -> str:
        if not self.values:
            return self.absent
        text = self.written(self.figure)
        if self.deviation is not None and self.style.beside == "deviation":
            text += f" ± {self.deviation:,.{self.style.digits}f}"
        if self.deviation is not None and self.style.beside == "seeds":
            text += f" ({', '.join(map(self.written, self.values))})"
        return text if len(self.values) == seeds else f"{text}, {len(self.values)} of {seeds} seeds"

    def fields(self) -> list[Value]:
        """The mean, the standard deviation and the number of seeds."""
        if not self.values:
            return [self.absent, None, 0]
        deviation = None if self.deviation is None else round(self.deviation, 4)
        return [round(self.mean, 4), deviation, len(self.values)]


def measured(cells: Sequence[Cell], records: Records) -> list[Record]:
    return [records[cell.definition] for cell in cells if cell.definition in records]


def spread_of(entry: Entry, cells: Sequence[Cell], records: Records) -> Spread:
    found = measured(cells, records)
    values = [value for record in found if (value := entry.read(record)) is not None]
    return Spread(values, entry.style, "none" if found else NOT_RUN)


def points(curve: Curve, found: Sequence[Record]) -> dict[int, Spread]:
    """A curve's value at each number of steps."""
    values = defaultdict(list)
    for record in found:
        for steps, group in record.tests["test"].by_steps.items():
            values[steps].append(curve.value(group, steps))
    return {steps: Spread(values[steps]) for steps in sorted(values)}


def missed_targets(plan: Plan, records: Records, unmeasured: bool = False) -> Iterator[str]:
    """With `unmeasured`, a target that lacks any of its cells is missed too."""
    for entry, cells in plan.entries:
        if (target := entry.target) is None or not BUDGETS[plan.budget].judged:
            continue
        spread, place = spread_of(entry, cells, records), ", ".join([*entry.row, entry.column])
        if len(measured(cells, records)) < len(cells) or not spread.values:
            yield from [f"{place} is not run"] * unmeasured
        elif target.least is not None and spread.figure < target.least:
            yield f"{place} is {spread.written(spread.figure)}, under {target.least:,}"
        elif target.most is not None and spread.figure > target.most:
            yield f"{place} is {spread.written(spread.figure)}, over {target.most:,}"
