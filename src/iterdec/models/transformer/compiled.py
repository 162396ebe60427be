"""Attention by the C kernel, with no padding at all."""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from iterdec.models.kernels import PADDING, Kernels, find_kernels
from iterdec.models.packing import Packing
from iterdec.models.transformer.layers import Attention
from iterdec.models.transformer.positions import Relative, Rotary


def kernels_for(attention: Attention) -> Kernels | None:
    """None where there is no kernel, or the positions act on attention in some other way."""
    if attention.positions is not None and type(attention.positions) not in (Relative, Rotary):
        return None
    return find_kernels("softmax", attention, attention.heads, attention.key.out_features)


class View(NamedTuple):
    """For each packed token, its row of a store, and how many places of that row it sees."""

    packing: Packing
    rows: Tensor
    counts: Tensor


class Store:
    """One attention's keys and values, as the kernel lays them out."""

    def __init__(self, kernels: Kernels, attention: Attention, rows: int, room: int) -> None:
        self._kernels, self._attention = kernels, attention
        self.room = -(-room // PADDING) * PADDING
        # The kernel ignores places that were never written.
        self._held = attention.key.weight.new_empty(2, rows, self.room, attention.key.out_features)

    def moved(self, rows: Tensor, room: int) -> "Store":
        """A copy of these rows, with as much room or more."""
        new = Store(self._kernels, self._attention, len(rows), room)
        new._held[:, :, : self.room] = self._held.index_select(1, rows)
        return new

    def write(self, states: Tensor, view: View) -> "Store":
        new = (part.contiguous() for part in self._attention.keys_and_values(states, view.packing))
        where = len(states), view.rows, view.packing.token_places.contiguous()
        self._kernels.call("store", *where, *new, self.room, *self._held)
        return self

    def attend(self, states: Tensor, view: View) -> Tensor:
        attention, (radius, table) = self._attention, self._distances
        queries = attention.queries(states, view.packing).contiguous()
        where = len(states), view.rows, view.packing.token_places.contiguous(), view.counts
        scratch = states.new_empty(attention.heads, self.room)
        distances, mixed = (radius, table.shape[1], table), states.new_empty(states.shape)
        held = self.room, *self._held
        self._kernels.call("attend", *where, queries, *distances, *held, scratch, mixed)
        return attention.out(mixed)

    @cached_property
    def _distances(self) -> tuple[int, Tensor]:
        """The radius, and a column for each clipped distance, with its key and then its bias."""
        positions = self._attention.positions
        if not isinstance(positions, Relative):
            head_width = self._held.shape[-1] // self._attention.heads
            return 0, self._held.new_zeros(head_width + 1, PADDING)
        table = torch.cat([positions.keys.T, positions.biases[None]])
        return positions.radius, F.pad(table, (0, -table.shape[1] % PADDING)).contiguous()
