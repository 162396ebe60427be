"""The kernels of lattice.h, as a function that torch can differentiate."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from iterdec.models.kernels import PADDING, Kernels, addresses


class Lattice(NamedTuple):
    """A batch's outputs against its sources. `Batch` in lattice.h says what each field holds."""

    lengths: Tensor
    wanted: Tensor
    allowed: Tensor
    matches: Tensor
    copies: Tensor

    def losses(
        self, kernels: Kernels, states: tuple[Tensor, ...], match: Tensor, *heads: nn.Linear
    ) -> Tensor:
        """`states` are the first three of its `Layers`. `heads` give the gates and the words."""
        spare = -sum(one.out_features for one in heads) % PADDING
        weight = nn.functional.pad(torch.cat([one.weight for one in heads]), (0, 0, 0, spare))
        bias = nn.functional.pad(torch.cat([one.bias for one in heads]), (0, spare), value=-1e4)
        batch = [one.contiguous() for one in (*self, weight.detach().mT)]
        layers = (one.contiguous() for one in (*states, match, weight, bias))
        return _Sum.apply(kernels, batch, *layers)  # type: ignore[no-untyped-call]


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, batch: list[Tensor], *layers: Tensor) -> Tensor:
        shape, (outs, hidden) = layers[2].shape, layers[4].shape
        nodes = torch.empty(*shape, kernels.call("doubles_in_node"), dtype=torch.int64)
        ctx.kernels, ctx.batch, losses = kernels, batch, torch.empty(shape[0])
        ctx.arguments = *shape, hidden, outs, addresses(layers), addresses(batch), nodes
        ctx.layers = [one.detach() for one in layers]  # They must outlive their addresses.
        if kernels.call("lattice_forward", *ctx.arguments, losses):
            raise MemoryError
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        slopes = [torch.zeros_like(one) for one in ctx.layers]
        arguments = *ctx.arguments, gradient.contiguous(), addresses(slopes)
        if ctx.kernels.call("lattice_backward", *arguments):
            raise MemoryError
        return None, None, *slopes
