"""Reordering a table's rows, at the same low cost forwards and backwards."""

from typing import Any

import torch
from torch import Tensor


def take_rows(table: Tensor, rows: Tensor, back: Tensor, used: Tensor | None = None) -> Tensor:
    """`table[rows]`. Each row of the table gets the gradient at its entry of `back`, if `used`."""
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
