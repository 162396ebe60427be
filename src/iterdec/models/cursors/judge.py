"""Complete a program with a table and a register, and keep the machine that describes rows best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from iterdec.models.cursors.program import END, TABLE, Machine, Moment, Program, Row, first
from iterdec.models.cursors.registers import merged

PART_COST, MISS_COST = 40, 10
"""Of a rule or a register, and of a wrong row, against a cell of the table."""
NO_REGISTER, NOISES = math.inf, (0, 0.07)
SCREENED, FITTED, MOST_TOKENS, TOKENS_A_CELL = 8000, 20_000, 200_000, 300
"""Tokens of rows: for a first look, and the least and most to fit a table on."""
CHECKED = 100


@dataclass(frozen=True)
class Judged:
    machine: Machine = field(default_factory=Machine)
    share: float = 0
    """Of the rows that it gets right. Those that its table never saw count for half of it."""
    cost: float = math.inf
    wrong: Sequence[Row] = ()
    noise: float = 0


class Judge:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows = first(rows, MOST_TOKENS)
        ranked, count = sorted(rows, key=Row.size), min(len(rows) // 20, 150) or 1
        half = set(ranked[len(rows) // 2 :])
        held = {*ranked[-count:], *[row for row in rows if row in half][:count]}
        self.held = [row for row in rows if row in held]
        self.fitted = [row for row in rows if row not in held] or self.held
        most = max(ranked[len(rows) // 3].size(), 16)
        self.short = [row for row in self.fitted if row.size() <= most] or self.fitted
        self.best, self._screened = Judged(), 0.0
        self._tried: set[tuple[Program, float, int]] = set()

    def consider(
        self, program: Program, views: Sequence[int] = range(4), look: int = SCREENED
    ) -> None:
        """As it is, and with registers that see more. A new best is tried without each rule."""
        for one in self._widened(program, views):
            noises = (NO_REGISTER,) * (one == program) + NOISES[: 1 + (self.best.share < 1)]
            for noise in noises if look == SCREENED else NOISES[:1]:  # That one fails soonest.
                before, is_new = self.best, (one, noise, look) not in self._tried
                self._tried.add((one, noise, look))
                is_exact = is_new and self._try(one, noise, look)
                for at in reversed(range(len(one.rules))):
                    if self.best is not before and self.best.machine.program == one:
                        self.consider(replace(one, rules=one.rules[:at] + one.rules[at + 1 :]), ())
                if is_exact:
                    return

    def final(self) -> Judged:
        """The best, with a table from all the rows if that adds no register and no wrong row."""
        old, rows = self.best.machine, self.rows
        new = _fitted(old.program, rows, self.best.noise) if old.table else None
        if not new or new.registers > old.registers:
            return self.best
        # With more rows a comparison of states ends sooner, and may miss a late difference.
        wrong = len(_wrong(new, rows))
        is_worse = wrong and wrong > len(_wrong(old, rows))
        return self.best if is_worse else replace(self.best, machine=new)

    def _try(self, program: Program, noise: float, look: int) -> bool:
        """Whether it gets every held-out row right, so that wider views can add nothing."""
        best, checked = self.best, self.held[:CHECKED]
        if _cost(Machine(program)) >= best.cost:
            return False
        if not (
            machine := _fitted(
                program, first(self.short if look == SCREENED else self.fitted, look), noise
            )
        ):
            return False
        screened = 1 - len(_wrong(machine, checked)) / len(checked)
        if screened < max(self._screened - 0.15, 0.4) or _cost(machine) >= best.cost:
            return screened == 1
        rows = first(self.fitted, max(FITTED, look, TOKENS_A_CELL * len(machine.table)))
        if not (machine := _fitted(program, rows, noise)):
            return False
        held, weight = _wrong(machine, self.held), MISS_COST * len(self.rows)
        if _cost(machine) + weight * len(held) / len(self.held) / 2 >= best.cost:
            return not held
        wrong = _wrong(machine, rows)
        if not held + wrong:  # Only a machine that may end the search is worth all the rows.
            wrong = _wrong(machine, self.fitted[len(rows) :])
            self.fitted = [*dict.fromkeys(wrong + self.fitted)]
            rows = self.fitted
        share = 1 - (len(held) / len(self.held) + len(wrong) / len(rows)) / 2
        if (cost := _cost(machine) + weight * (1 - share)) < best.cost:
            self.best, self._screened = Judged(machine, share, cost, held + wrong, noise), screened
        return share == 1

    def _widened(self, program: Program, views: Sequence[int]) -> Iterator[Program]:
        rows = self.short[:CHECKED]
        runs = [steps for row in rows if (steps := _aligned(program, row))]
        if len(runs) < max(self.best.share - 0.05, 0.8) * len(rows):
            return
        yield program
        inexact = {at.rule for steps in runs for at, code in steps if at.copied not in (None, code)}
        # A copy that is not always right becomes a table of the token that it copied.
        rules = [
            rule._replace(write=TABLE, view=rule.write) if number in inexact else rule
            for number, rule in enumerate(program.rules)
        ]
        for view in views:
            yield replace(program, rules=tuple(one._replace(view=one.view | view) for one in rules))


def _aligned(program: Program, row: Row) -> list[tuple[Moment, int | None]]:
    """Each step with what it should write; none if the program cannot end where the answer does."""
    answer, steps, at = row.written(program.backward), list[tuple[Moment, int | None]](), 0
    for moment in program.walk(row.tape):
        if not moment.writes:
            steps.append((moment, None))
        elif at >= len(answer) and (moment.copied == END or moment.rests or not program.padding):
            return [*steps, (moment, END)]
        elif moment.copied == END or at > len(answer) + len(row.tape):
            break
        else:
            steps.append((moment, answer[at] if at < len(answer) else program.padding))
            at += 1
    return []


def _fitted(program: Program, rows: Sequence[Row], noise: float) -> Machine | None:
    runs = (
        [(at.cell, code if at.copied is None else None) for at, code in _aligned(program, row)]
        for row in rows
    )
    return Machine(program, table) if (table := merged(runs, noise)) else None


def _wrong(machine: Machine, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if machine.run(row.tape, len(row.answer)).answer != row.answer]


def _cost(machine: Machine) -> int:
    return PART_COST * (len(machine.program.rules) + machine.registers) + len(machine.table)
