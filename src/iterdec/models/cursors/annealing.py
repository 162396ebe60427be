"""Search for programs that make a sample's answers cheap to code, in kernels/cursors.c."""

from collections import Counter
from collections.abc import Sequence
from enum import Flag
from itertools import pairwise
from random import Random
from typing import NamedTuple

import torch

from iterdec.models.cursors.program import END, OTHER, Program, Row
from iterdec.models.kernels import Kernels


class Uses(Flag):
    TABLES, B, STATES, RELATIONS, MARKS = 1, 2, 4, 8, 16
    LENIENT = 32
    """Whether what a program writes after its first miss in a row still counts."""


class Dials(NamedTuple):
    uses: Uses
    heat: float = 1
    price: float = 1
    """Of the program's own length."""


class Direction:
    """What answers are like without their sources, when they are written from one end."""

    def __init__(self, rows: Sequence[Row], backward: int) -> None:
        answers = [row.written(backward) for row in rows]
        self._pairs = Counter(pair for one in answers for pair in pairwise((END, *one, END)))
        self._codes = codes = Counter(code for one in answers for code in (*one, END))
        last = Counter(one[-1] for one in answers if len(one) > 1)
        # Only a token that longer answers hardly ever end with can be padding.
        spare = [code for code, count in codes.most_common() if code and last[code] < count / 500]
        self.padding = spare[0] if spare and last else END

    def chances(self, written: Sequence[int]) -> list[float]:
        codes, total = self._codes, self._codes.total()
        return [
            (self._pairs[before, code] + 8 * (codes[code] + 1) / total) / (codes[before] + 9)
            for before, code in pairwise((END, *written, END))
        ]


class Sample:
    def __init__(
        self, kernels: Kernels, rows: Sequence[Row], ways: Sequence[Direction], rng: Random
    ) -> None:
        self._kernels, self._rng = kernels, rng
        tapes = [code for row in rows for code in row.tape]
        sizes = torch.tensor([(len(row.tape), len(row.answer) + 1) for row in rows])
        self._sources = min(max(tapes) + 1, OTHER), len(rows), sizes, torch.tensor(tapes)
        self._answers = [
            (
                way.padding,
                torch.tensor([code for row in rows for code in (*row.written(backward), END)]),
                torch.tensor([one for row in rows for one in way.chances(row.written(backward))]),
            )
            for backward, way in enumerate(ways)
        ]

    def annealed(
        self, program: Program, dials: Dials, changes: int, draws: int = 0
    ) -> tuple[float, Program]:
        """The nats that the answers take with the best program met, and that program."""
        numbers, reals = torch.tensor(program.numbers()), torch.tensor([*dials[1:], 0.0])
        counts = draws, changes, dials.uses.value, self._rng.getrandbits(63)
        answers = self._answers[program.backward]
        if not self._kernels.call("anneal", numbers, reals, *counts, *self._sources, *answers):
            raise MemoryError
        return -float(answers[2].log().sum() + reals[2]), Program.of(numbers.tolist())
