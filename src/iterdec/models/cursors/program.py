"""Programs for two cursors, and how they run. kernels/cursors.c has the same layout and moves.

A tape is a source's codes between two edges. Nothing in a program depends on its length.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple, Self

RULES = STATES = 32
LEFT_EDGE, RIGHT_EDGE, OTHER = 0, 1, 62
"""Codes. The commonest tokens lie between these in the order of their text, and rules tell them
apart. Any other token has a code of its own from `OTHER` on."""
END = 0
ANY, RANKED = -1, -2
"""In place of a rule's state: any, or the one whose number is the rank of A's token."""
EVERY_TOKEN, EVERY_RELATION = 2**63 - 1, 511
SAME, NEXT, HALT = -1, -2, STATES
SILENT, COPY_A, COPY_B, TABLE = range(4)
HERE, PARTNER, LEFT, RIGHT, MIDDLE, FIRST_MARK, NEXT_MARK, LAST_MARK = range(8)
STEPS_A_WRITE = 4
"""A run may take so many steps for each token written, and `STATES` for each place on the tape."""


class Rule(NamedTuple):
    """Four conditions, and what to do when they hold. Sets are bit masks."""

    state: int = ANY
    sees_a: int = EVERY_TOKEN
    sees_b: int = EVERY_TOKEN
    relations: int = EVERY_RELATION
    """Of the nine ways in which the cursors' places and their tokens can be ordered."""
    write: int = SILENT
    view: int = 0
    """Whose tokens choose the cell, with the state and the first mark: 1 for A, 2 for B, or 3."""
    base_a: int = HERE
    offset_a: int = 0
    base_b: int = HERE
    offset_b: int = 0
    next: int = SAME


class Moment(NamedTuple):
    """A step of a run, before the cursors move."""

    state: int
    rule: int
    a: int
    b: int
    cell: int
    writes: bool
    copied: int | None
    """What the rule copies, if it does. An edge is copied as `END`."""
    rests: bool
    """Whether the next step will be the same. Only then can a table end an answer with padding."""


@dataclass(frozen=True)
class Program:
    """At each step, the first rule that fits is followed. With none, the answer ends."""

    backward: int = 0
    """Whether the answer is written from its end."""
    padding: int = END
    """A token that is dropped where the writing ends with it, like a number's leading zeros."""
    marks: int = 0
    """The tokens that a cursor can seek."""
    starts: tuple[int, ...] = (LEFT, 1, LEFT, 1)
    rules: tuple[Rule, ...] = ()

    def numbers(self) -> list[int]:
        rules = [*self.rules, *[Rule()] * (RULES - len(self.rules))]
        head = [self.backward, self.padding, self.marks, *self.starts, len(self.rules)]
        return head + [number for rule in rules for number in rule]

    @classmethod
    def of(cls, numbers: Sequence[int]) -> Self:
        backward, padding, marks, *starts, count = numbers[:8]
        size = len(Rule._fields)
        rules = (Rule(*numbers[at : at + size]) for at in range(8, 8 + count * size, size))
        return cls(backward, padding, marks, tuple(starts), tuple(rules))

    def recoded(self, olds: Mapping[int, int]) -> Self:
        """For new codes, given the old one of each. It takes a new token for any other."""
        kinds = [min(olds.get(kind, kind), OTHER) for kind in range(OTHER + 1)]

        def mask(bits: int) -> int:
            return sum((bits >> old & 1) << new for new, old in enumerate(kinds))

        rules = (
            one._replace(sees_a=mask(one.sees_a), sees_b=mask(one.sees_b)) for one in self.rules
        )
        padding = next((new for new, old in olds.items() if old == self.padding), END)
        return replace(self, padding=padding, marks=mask(self.marks), rules=tuple(rules))

    def walk(self, tape: Sequence[int]) -> Iterator[Moment]:
        """Its steps, which do not depend on what it writes. If it runs too long, they just stop."""
        edge, kinds = len(tape) - 1, [min(code, OTHER) for code in tape]
        stops = [at for at, kind in enumerate(kinds) if self.marks >> kind & 1 or at in (0, edge)]
        passed = [*accumulate(self.marks >> kind & 1 for kind in kinds[1:edge])]
        passed = [0, *passed, len(stops) - 1]

        def moved(base: int, offset: int, here: int, partner: int) -> int:
            if base == NEXT_MARK:
                here = stops[min(passed[here] + 1, len(stops) - 1)]
            elif base == LAST_MARK:
                here = stops[passed[max(here - 1, 0)]]
            elif base != HERE:
                here = (partner, 0, edge, (edge + 1) // 2, stops[1])[base - PARTNER]
            return min(max(here + offset, 0), edge)

        a = moved(self.starts[0], self.starts[1], 0, 0)
        b = moved(self.starts[2], self.starts[3], edge, a)
        state, left = 0, STATES * len(tape)
        while left > 0:
            order = 1 if tape[a] == tape[b] else 2 * (kinds[a] >= kinds[b])
            relation = 3 * ((a >= b) + (a > b)) + order
            number, cell = self._choice(kinds[stops[1]], state, kinds[a], kinds[b], relation)
            if number == RULES:
                yield Moment(state, number, a, b, cell, True, END, True)
                return
            rule, copied = self.rules[number], None
            if rule.write in (COPY_A, COPY_B):
                copied = tape[a if rule.write == COPY_A else b]
                copied *= copied > RIGHT_EDGE
            before = state, a, b
            a, b = moved(rule.base_a, rule.offset_a, a, b), moved(rule.base_b, rule.offset_b, b, a)
            state = state if rule.next == SAME else state + 1 if rule.next == NEXT else rule.next
            writes, rests = rule.write != SILENT, before == (state, a, b)
            yield Moment(before[0], number, *before[1:], cell, writes, copied, rests)
            left += STEPS_A_WRITE * writes - 1

    def _choice(self, *seen: int) -> tuple[int, int]:
        if seen not in self._choices:
            sign, state, x, y, relation = seen
            self._choices[seen] = RULES, -1
            for number, rule in enumerate(self.rules if state != HALT else ()):
                fits = rule.sees_a >> x & rule.sees_b >> y & rule.relations >> relation & 1
                if fits and (rule.state in (ANY, state) or (rule.state, x) == (RANKED, state + 2)):
                    x, y = x * (rule.view & 1), y * (rule.view >> 1)
                    cell = (((sign * STATES + state) * RULES + number) * 64 + x) * 64 + y
                    self._choices[seen] = number, cell
                    break
        return self._choices[seen]

    @cached_property
    def _choices(self) -> dict[tuple[int, ...], tuple[int, int]]:
        return {}


Table = Mapping[tuple[int, int], tuple[int, int]]
"""From a register and a cell, to the code that a rule would write there and the next register."""


class Run(NamedTuple):
    steps: list[tuple[Moment, int, int]]
    """Each with the register before it, and the code that it writes if it does."""
    answer: tuple[int, ...] | None
    is_sure: bool
    """Whether the table had every cell. Where it lacks one to write from, the answer ends."""


@dataclass(frozen=True)
class Machine:
    """A program, with a table of what it writes and one register, which holds such as a carry."""

    program: Program = field(default_factory=Program)
    table: Table = field(default_factory=dict)

    @property
    def registers(self) -> int:
        return len({register for register, _ in self.table})

    def run(self, tape: Sequence[int], limit: int) -> Run:
        """It gives up in a cycle, or past so many tokens and padding as long as the tape."""
        steps, written = list[tuple[Moment, int, int]](), list[int]()
        register, is_sure, mark = 0, True, None
        for moment in self.program.walk(tape):
            entry = self.table.get((register, moment.cell))
            code, after = entry or (END, register)
            code = code if moment.copied is None else moment.copied
            is_sure &= bool(entry)
            steps.append((moment, register, code))
            if moment.writes and code == END:
                while len(written) > 1 and written[-1] == self.program.padding:
                    written.pop()
                return Run(steps, tuple(written[:: -1 if self.program.backward else 1]), is_sure)
            written += [code] * moment.writes
            if steps[-1] == mark or len(written) > limit + len(tape):
                break
            register, mark = after, steps[-1] if len(steps).bit_count() == 1 else mark
        return Run(steps, None, is_sure)


class Row(NamedTuple):
    tape: tuple[int, ...]
    answer: tuple[int, ...]

    def written(self, backward: int) -> tuple[int, ...]:
        return self.answer[::-1] if backward else self.answer

    def size(self) -> int:
        """Reading costs less than writing."""
        return len(self.answer) + 1 + len(self.tape) // 3


def first(rows: Sequence[Row], tokens: int) -> list[Row]:
    """The first rows whose sizes reach so many tokens."""
    totals = takewhile(tokens.__gt__, accumulate(map(Row.size, rows), initial=0))
    return [row for _, row in zip(totals, rows, strict=False)]
