"""From a pair's parse to the rewrite steps that a model is trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from iterdec.core.steps import NOT_COPIED, Example, Output, Tokens
from iterdec.discovery.grammar import Fold, Grammar, Table
from iterdec.discovery.reading import Pair, Reading
from iterdec.discovery.templates import Template

OPEN, CLOSE = "⟦", "⟧"
LONG_COPY = 8


class _Cell(NamedTuple):
    """An operator token or a value in a state."""

    text: Tokens
    value: Tokens | None
    computed: bool = False


class _Move(NamedTuple):
    """`function` turns `cells[part]` into `result`."""

    rule: str
    cells: list[_Cell]
    part: slice
    function: Table | Template
    result: _Cell


@dataclass(frozen=True)
class Tracer:
    reading: Reading
    grammar: Grammar
    from_right: bool = False
    marked: bool = False
    """Whether computed values are put in brackets, because they would run into each other."""

    def suited_to(self, pairs: Sequence[Pair]) -> Self:
        """Works from the left, unless the parts lie nearer to the right end.

        A model finds an end at any length. But it must also copy what it passes over, and if
        that is always a few tokens in training, it learns to stop after a few.
        """
        mirrored = replace(self, from_right=True)
        left, right = (one._passed(pairs) for one in (self, mirrored))
        long = sum(sum(len(cell.text) for cell in cells) >= LONG_COPY for cells in right)
        is_nearer = _operators(right) < 0.8 * _operators(left)
        tracer = mirrored if is_nearer and long >= 0.01 * len(right) else self
        return replace(tracer, marked=sum(map(tracer._runs_together, pairs)) > 0.01 * len(pairs))

    def traced(self, pair: Pair) -> tuple[Example, list[str]]:
        """The example with its steps, as far as the grammar knows them, and each step's rule."""
        moves = list(self._moves(pair))
        outputs = [_output(move) for move in moves]
        tokens, origins = (
            tuple(one.tokens for one in outputs),
            tuple(one.origins for one in outputs),
        )
        return replace(pair.example, outputs=tokens, origins=origins), [one.rule for one in moves]

    def _passed(self, pairs: Sequence[Pair]) -> list[list[_Cell]]:
        """For each step, what lies between its part and the end from which the steps go."""
        return [
            move.cells[move.part.stop :] if self.from_right else move.cells[: move.part.start]
            for pair in pairs
            for move in self._moves(pair)
        ]

    def _runs_together(self, pair: Pair) -> bool:
        return any(
            a.value and b.value and any(one.computed and len(one.text) > 1 for one in (a, b))
            for move in self._moves(pair)
            for a, b in pairwise(move.cells)
        )

    def _moves(self, pair: Pair) -> Iterator[_Move]:
        source = pair.example.source
        cells = [
            _Cell(source[one.start : one.stop], one.value) for one in self.reading.items(source)
        ]
        for start, rule in self._in_order(pair):
            for part, function in self._parts(rule, cells, start):
                value = function(tuple(one.value for one in cells[part] if one.value is not None))
                if value is None:
                    return
                marked = self.marked and len(cells[part]) < len(cells)
                result = _Cell((OPEN, *value, CLOSE) if marked else value, value, True)
                yield _Move(rule, cells, part, function, result)
                cells = [*cells[: part.start], result, *cells[part.stop :]]

    def _in_order(self, pair: Pair) -> list[tuple[int, str]]:
        """The rules in the order of the steps, each with the cell at which it starts."""
        nodes = self.grammar.parse(pair.shape).nodes
        if not self.from_right:
            return [(node.at, node.rule) for node in nodes]
        # From the right, all that is before a part is still as in the source.
        places, placed = list(range(len(pair.shape))), []
        for node in nodes:
            placed.append((places[node.at], node.rule))
            del places[node.at + 1 : node.at + len(node.rule)]
        # The sort is stable, so of two parts that start together the inner stays first.
        return sorted(placed, key=lambda entry: -entry[0])

    def _parts(
        self, rule: str, cells: Sequence[_Cell], start: int
    ) -> Iterator[tuple[slice, Table | Template]]:
        """The cells that each step replaces. A fold takes a step for each further argument."""
        function, stop = self.grammar.rules[rule], start + len(rule)
        if isinstance(function, Fold):
            function = function.combine
            first, *others = (at for at in range(start, stop) if cells[at].value is not None)
            for previous, following in pairwise([first, *others[:-1]]):
                yield slice(first, first + following - previous + 1), function
                stop -= following - previous
        yield slice(start, stop), function


def _operators(stretches: Sequence[Sequence[_Cell]]) -> int:
    return sum(cell.value is None for cells in stretches for cell in cells)


def _output(move: _Move) -> Output:
    cells, part = move.cells, move.part
    state = [word for cell in cells for word in cell.text]
    bounds = list(accumulate((len(cell.text) for cell in cells), initial=0))
    start, stop = bounds[part.start], bounds[part.stop]
    tokens = (*state[:start], *move.result.text, *state[stop:])
    origins = _origins(move, [range(*ends) for ends in pairwise(bounds)][part])
    if origins is None:
        return Output(tokens, (NOT_COPIED,) * len(tokens))
    return Output(tokens, (*range(start), *origins, *range(stop, len(state))))


def _origins(move: _Move, positions: Sequence[range]) -> list[int] | None:
    """Of the words that a move writes, or None if the model must align the step for itself."""
    placed = zip(move.cells[move.part], positions, strict=True)
    taken = [(cell, where) for cell, where in placed if cell.value is not None]
    value = move.result.value or ()
    if isinstance(move.function, Template):
        origins = move.function.origins([_value_positions(*one) for one in taken])
    elif len(value) > 1 and set(value) <= {word for cell, _ in taken for word in cell.text}:
        return None  # It may well be a copy, but a table does not know of what.
    else:
        origins = [NOT_COPIED] * len(value)
    marks = [NOT_COPIED] * (move.result.text != value)
    return [*marks, *origins, *marks]


def _value_positions(cell: _Cell, positions: range) -> Sequence[int]:
    """Where each word of a cell's value stands, unless the source spells the value otherwise."""
    if cell.text == cell.value:
        return positions
    return positions[1:-1] if cell.computed else [NOT_COPIED] * len(cell.value or ())
