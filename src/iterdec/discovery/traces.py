"""From a pair's parse to the rewrite steps that a model is trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

from iterdec.core.steps import NOT_COPIED, Output, Tokens
from iterdec.discovery.grammar import Fold, Grammar, Node, Table
from iterdec.discovery.reading import Pair, Reading
from iterdec.discovery.templates import Template

OPEN, CLOSE = "⟦", "⟧"


class Reduction(NamedTuple):
    """One step: the rule that it applies, and the whole state after it."""

    rule: str
    output: Output


@dataclass(frozen=True, slots=True)
class _Cell:
    """An operator token or a value in a state."""

    place: int
    """Of its first item in the source's shape."""
    text: Tokens
    value: Tokens | None
    computed: bool = False


@dataclass(frozen=True)
class Tracer:
    reading: Reading
    grammar: Grammar
    from_right: bool = False
    marked: bool = False
    """Whether computed values are put in brackets, because they would run into each other."""

    def suited_to(self, pairs: Sequence[Pair]) -> Self:
        """Works from the end nearer to the parts, since a model can find an end at any length."""
        left, right = (
            sum(map(replace(self, from_right=side)._passed, pairs)) for side in (False, True)
        )
        tracer = replace(self, from_right=right < 0.8 * left)
        return replace(tracer, marked=sum(map(tracer._runs_together, pairs)) > 0.01 * len(pairs))

    def trace(self, pair: Pair) -> Iterator[Reduction]:
        """The pair's steps, as far as the grammar knows them."""
        for rule, cells, part, function, result in self._reductions(pair):
            yield Reduction(rule, _output(cells, part, function, result))

    def _passed(self, pair: Pair) -> int:
        """How many operators lie between each part and the end from which the steps go."""
        return sum(
            cell.value is None
            for _, cells, part, _, _ in self._reductions(pair)
            for cell in (cells[part.stop :] if self.from_right else cells[: part.start])
        )

    def _runs_together(self, pair: Pair) -> bool:
        return any(
            a.value and b.value and any(one.computed and len(one.text) > 1 for one in (a, b))
            for _, cells, _, _, _ in self._reductions(pair)
            for a, b in pairwise(cells)
        )

    def _reductions(
        self, pair: Pair
    ) -> Iterator[tuple[str, list[_Cell], slice, Table | Template, _Cell]]:
        source = pair.example.source
        cells = [
            _Cell(place, source[item.start : item.stop], item.value)
            for place, item in enumerate(self.reading.items(source))
        ]
        for place, node in self._in_order(pair):
            start = next(at for at, cell in enumerate(cells) if cell.place == place)
            for part, function in self._moves(node.rule, cells, start):
                value = function(
                    tuple(cell.value for cell in cells[part] if cell.value is not None)
                )
                if value is None:
                    return
                marked = self.marked and len(cells[part]) < len(cells)
                text = (OPEN, *value, CLOSE) if marked else value
                result = _Cell(cells[part.start].place, text, value, computed=True)
                yield node.rule, cells, part, function, result
                cells = [*cells[: part.start], result, *cells[part.stop :]]

    def _in_order(self, pair: Pair) -> list[tuple[int, Node]]:
        """The nodes, each with the place at which it starts in the source's shape."""
        places, placed = list(range(len(pair.shape))), []
        for node in self.grammar.parse(pair.shape).nodes:
            placed.append((places[node.at], node))
            del places[node.at + 1 : node.at + len(node.rule)]
        # The sort is stable, so of two nodes that start together the inner stays first.
        return sorted(placed, key=lambda entry: -entry[0]) if self.from_right else placed

    def _moves(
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


def _output(
    cells: Sequence[_Cell], part: slice, function: Table | Template, result: _Cell
) -> Output:
    positions, position = [], 0
    for cell in cells:
        positions.append(range(position, position := position + len(cell.text)))
    before, after = range(positions[part][0].start), range(positions[part][-1].stop, position)
    state = [word for cell in cells for word in cell.text]
    tokens = (*state[: before.stop], *result.text, *state[after.start :])
    value = result.value or ()
    if isinstance(function, Template):
        arguments = [
            _origins(cell, at)
            for cell, at in zip(cells[part], positions[part], strict=True)
            if cell.value is not None
        ]
        origins = function.origins(arguments)
    elif len(value) > 1 and set(value) <= set(state[before.stop : after.start]):
        # A table does not know what it copied, so the model is left to align the whole step.
        return Output(tokens, (NOT_COPIED,) * len(tokens))
    else:
        origins = [NOT_COPIED] * len(value)
    marks = [NOT_COPIED] * (result.text != value)
    return Output(tokens, (*before, *marks, *origins, *marks, *after))


def _origins(cell: _Cell, positions: range) -> Sequence[int]:
    """Where each word of a cell's value stands, unless the source spells the value otherwise."""
    if cell.text == cell.value:
        return positions
    return positions[1:-1] if cell.computed else [NOT_COPIED] * len(cell.value or ())
