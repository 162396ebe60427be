"""Edit programs: a step's output as spans of its input and emitted tokens."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from iterdec.core.steps import NOT_COPIED

FORWARD, BACKWARD, EMIT = range(3)


class Action(NamedTuple):
    """A copy of input positions `first` to `last` inclusive, or the id `first` to emit."""

    kind: int
    first: int
    last: int = 0


def take(table: Tensor, indices: Tensor) -> Tensor:
    """From [rows, entries, width], each row's entries at [rows, count] indices."""
    return table.gather(1, indices[..., None].expand(-1, -1, table.shape[-1]))


class Memory(NamedTuple):
    """An encoded batch. Position 0 is the start marker, so input position i is at i + 1."""

    states: Tensor  # [rows, length, width]
    padding: Tensor  # [rows, length]
    copyable: Tensor  # [rows, length]

    def at(self, positions: Tensor) -> Tensor:
        return take(self.states, positions)


class Actions(NamedTuple):
    """Actions as [rows, actions] tensors. An emitted token leaves both ends at the cursor."""

    kinds: Tensor
    tokens: Tensor
    firsts: Tensor
    lasts: Tensor


def program(output: Sequence[int], origins: Sequence[int]) -> list[Action]:
    """The actions that write `output`, with tokens of adjacent origins merged into spans."""
    actions = []
    start = 0
    while start < len(output):
        first, end = origins[start], start + 1
        if first == NOT_COPIED:
            actions.append(Action(EMIT, output[start]))
        else:
            stride = -1 if first > 0 and end < len(output) and origins[end] == first - 1 else 1
            while end < len(output) and 0 <= origins[end] == origins[end - 1] + stride:
                end += 1
            actions.append(Action(FORWARD if stride == 1 else BACKWARD, first, origins[end - 1]))
        start = end
    return actions


def run(source: Sequence[int], actions: Sequence[Action]) -> list[int]:
    output: list[int] = []
    for kind, first, last in actions:
        if kind == EMIT:
            output.append(first)
        elif kind == FORWARD:
            output += source[first : last + 1]
        else:
            output += source[last : first + 1][::-1]
    return output
