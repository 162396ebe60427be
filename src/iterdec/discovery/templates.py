"""Rules whose value is put together from slices of their arguments and from fixed words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from iterdec.core.steps import NOT_COPIED, Tokens

Arguments = tuple[Tokens, ...]
T = TypeVar("T")

MOST_PIECES = 16
BEAM = 12

_BOUNDS = [(None, None), (None, 1), (-1, None), (1, None), (None, -1), (1, -1), (None, 2)]
_BOUNDS += [(-2, None), (2, None), (None, -2), (1, 2), (-2, -1), (2, -1), (1, -2), (2, -2)]
"""Simpler slices come first, and win where the examples cannot tell two apart."""


@dataclass(frozen=True, slots=True)
class Slice:
    argument: int
    start: int | None
    stop: int | None
    stride: int

    def of(self, arguments: Sequence[Sequence[T]]) -> Sequence[T]:
        return arguments[self.argument][self.start : self.stop][:: self.stride]


Piece = Slice | str


@dataclass(frozen=True)
class Template:
    pieces: tuple[Piece, ...]

    def __call__(self, arguments: Arguments) -> Tokens:
        value: list[str] = []
        for piece in self.pieces:
            value += _text(piece, arguments)
        return tuple(value)

    def origins(self, positions: Sequence[Sequence[int]]) -> list[int]:
        """Where each word of the value comes from, given where the arguments' words stand."""
        return [
            origin
            for piece in self.pieces
            for origin in ([NOT_COPIED] if isinstance(piece, str) else piece.of(positions))
        ]


IDENTITY = Template((Slice(0, None, None, 1),))


def fit_template(cases: Sequence[tuple[Arguments, Tokens]]) -> Template | None:
    """The shortest template among those right on most cases, if any is right on two thirds.

    A beam search writes all the values at once. Its state is how far it has come in each.
    """
    needed = 2 * len(cases) / 3
    slices = [
        Slice(argument, start, stop, stride)
        for start, stop in _BOUNDS
        for stride in (1, -1)
        for argument in range(len(cases[0][0]))
    ]
    ends = [len(value) for _, value in cases]
    beam: dict[tuple[int, ...], tuple[Piece, ...]] = {(0,) * len(cases): ()}
    best, most = None, 0
    for _ in range(MOST_PIECES):
        grown: dict[tuple[int, ...], tuple[Piece, ...]] = {}
        for points, pieces in beam.items():
            options: list[Piece] = [*slices, *_next_word(cases, points)]
            for piece in options:
                moved = _advance(piece, cases, points, max(needed, most + 1))
                if moved and moved != points:
                    grown.setdefault(moved, (*pieces, piece))
        for points, pieces in grown.items():
            right = sum(point == end for point, end in zip(points, ends, strict=True))
            if right >= needed and right > most:
                best, most = Template(pieces), right
        ranked = sorted(grown, key=lambda points: (points.count(-1), -sum(points)))
        furthest = sorted(grown, key=lambda points: -sum(points))
        beam = {points: grown[points] for points in furthest[: BEAM // 2] + ranked[: BEAM // 2]}
    return best


def _text(piece: Piece, arguments: Arguments) -> Sequence[str]:
    return (piece,) if isinstance(piece, str) else piece.of(arguments)


def _advance(
    piece: Piece, cases: Sequence[tuple[Arguments, Tokens]], points: Sequence[int], needed: float
) -> tuple[int, ...] | None:
    """Each case's point after this piece, with -1 for those gone wrong; None if too many have."""
    moved, alive = [], len(cases)
    for (arguments, value), point in zip(cases, points, strict=True):
        text = _text(piece, arguments)
        fits = point >= 0 and value[point : point + len(text)] == text
        moved.append(point + len(text) if fits else -1)
        if (alive := alive - (not fits)) < needed:
            return None
    return tuple(moved)


def _next_word(cases: Sequence[tuple[Arguments, Tokens]], points: Sequence[int]) -> list[str]:
    pairs = zip(cases, points, strict=True)
    words = Counter(value[point] for (_, value), point in pairs if 0 <= point < len(value))
    return [word for word, _ in words.most_common(1)]
