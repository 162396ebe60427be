"""Attention by the C kernel, with no padding at all."""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from iterdec.models.dropout import LEVELS
from iterdec.models.kernels import PADDING, Kernels, find_kernels
from iterdec.models.kernels.attention import PackedAttention
from iterdec.models.packing import Packing
from iterdec.models.transformer.layers import Attention
from iterdec.models.transformer.positions import Relative, Rotary


class Packed(NamedTuple):
    states: Tensor
    packing: Packing


def kernels_for(attention: Attention) -> Kernels | None:
    """None where there is no kernel, or where other positions act on attention."""
    if attention.positions is not None and type(attention.positions) not in (Relative, Rotary):
        return None
    return find_kernels("softmax", attention, attention.heads, attention.key.out_features)


def attend_whole(
    kernels: Kernels, attention: Attention, own: Packed, seen: Packed, causal: bool = False
) -> Tensor:
    """From each token to all those of the same row of `seen`, with a gradient."""
    rows = torch.cat([own.packing.extents, seen.packing.extents], dim=1)
    radius, table = _distances(attention)
    dropped = round(attention.dropout.rate * LEVELS)
    seed = int(torch.randint(2**32, ())) if dropped else 0
    attend = PackedAttention(kernels, rows, radius, torch.tensor([int(causal)]), dropped, seed)
    mixed = attend(attention.queries(*own), *attention.keys_and_values(*seen), table)
    return attention.out(mixed.flatten(1))


def _distances(attention: Attention) -> tuple[int, Tensor]:
    """The radius, and a row for each clipped distance, with its key and then its bias."""
    positions, weight = attention.positions, attention.key.weight
    if not isinstance(positions, Relative):
        return 0, weight.new_zeros(1, len(weight) // attention.heads + 1)
    return positions.radius, torch.cat([positions.keys, positions.biases[:, None]], dim=1)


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
        attention, (radius, table) = self._attention, self._columns
        queries = attention.queries(states, view.packing).contiguous()
        where = len(states), view.rows, view.packing.token_places.contiguous(), view.counts
        scratch = states.new_empty(attention.heads, self.room)
        distances, mixed = (radius, table.shape[1], table), states.new_empty(states.shape)
        held = self.room, *self._held
        self._kernels.call("attend", *where, queries, *distances, *held, scratch, mixed)
        return attention.out(mixed)

    @cached_property
    def _columns(self) -> tuple[int, Tensor]:
        radius, table = _distances(self._attention)
        return radius, F.pad(table.T, (0, -len(table) % PADDING)).contiguous()
