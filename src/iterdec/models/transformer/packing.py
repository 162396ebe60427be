"""A batch without its padding. Only attention needs rows, so all else runs on real tokens alone."""

from typing import Any

import torch
from torch import Tensor

from iterdec.data.vocabulary import PAD


class Packing:
    """Where the real tokens of padded ids, [rows, length], lie when put end to end.

    Each row begins at position 0, or else at its entry of `firsts`.
    """

    def __init__(self, ids: Tensor, firsts: Tensor | None = None) -> None:
        self.shape = ids.shape
        self._real = (ids != PAD).flatten()
        self._kept = self._real.nonzero()[:, 0]
        self._is_full = len(self._kept) == len(self._real)
        self._slots = (self._real.cumsum(0) - 1).clamp_(min=0)  # Padding borrows a real token.
        columns = torch.arange(ids.shape[1], device=ids.device)
        places = columns if firsts is None else firsts[:, None] + columns
        self.token_places = self.pack(places.expand_as(ids))
        self.places = places.minimum(self.token_places.max())  # A user's table may end there.
        """[length] if the rows share their positions, and otherwise [rows, length]."""
        self.token_rows = self._kept // ids.shape[1]

    def pack(self, padded: Tensor) -> Tensor:
        """From [rows, length, ...] to [tokens, ...]."""
        flat = padded.flatten(0, 1)
        if self._is_full:
            return flat
        return _take(flat, self._kept, self._slots, self._real)

    def unpack(self, packed: Tensor) -> Tensor:
        """The reverse. Padding holds finite values, which the caller must mask or ignore."""
        if not self._is_full:
            packed = _take(packed, self._slots, self._kept, None)
        return packed.unflatten(0, self.shape)


def _take(table: Tensor, rows: Tensor, back: Tensor, used: Tensor | None) -> Tensor:
    if not table.requires_grad:
        return table.index_select(0, rows)
    return _Take.apply(table, rows, back, used)  # type: ignore[no-untyped-call]


class _Take(torch.autograd.Function):
    """Takes rows in both directions, where autograd would add the gradient up a row at a time."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, back: Tensor, used: Tensor | None) -> Tensor:
        ctx.back, ctx.used = back, used
        return table.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        gradient = gradient.index_select(0, ctx.back)
        if ctx.used is not None:
            gradient.mul_(ctx.used.to(gradient.dtype).view(-1, *[1] * (gradient.ndim - 1)))
        return gradient, None, None, None
