"""The kernels of transducer.c, as functions that torch can differentiate."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from iterdec.models.kernels import PADDING, Kernels, addresses, find_kernels


def transducer_kernels(layer: nn.LSTM) -> Kernels | None:
    """None unless they suit this layer's sizes too."""
    fits = layer.input_size % PADDING == layer.hidden_size % PADDING == 0
    return find_kernels("transducer", layer, 1, PADDING) if fits else None


def recur(layer: nn.LSTM, inputs: Tensor) -> Tensor:
    """The layer's outputs from a state of zeros. Prediction is left to torch."""
    if not (layer.training and (kernels := transducer_kernels(layer))):
        return layer(inputs)[0]
    by_input, by_state, *biases = layer.parameters()
    steps = inputs.transpose(0, 1).contiguous()
    arguments = kernels, steps, by_input, by_state, sum(biases)
    return _Recur.apply(*arguments).transpose(0, 1)  # type: ignore[no-untyped-call]


class _Recur(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, inputs: Tensor, *layer: Tensor) -> Tensor:
        *weights, bias = layer
        steps, rows, width = *inputs.shape[:2], weights[1].shape[1]
        gates, (states, cells) = bias.repeat(steps, rows, 1), torch.zeros(2, steps + 1, rows, width)
        ctx.kernels, ctx.sizes, ctx.inner = kernels, (*inputs.shape, width), (gates, states, cells)
        ctx.save_for_backward(inputs, *weights)
        transposed = (one.mT.contiguous() for one in weights)
        kernels.call("lstm_forward", *ctx.sizes, inputs, *transposed, *ctx.inner)
        return states[1:].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_states = gradient.clone(memory_format=torch.contiguous_format)
        of_cell, of_gates, *slopes = map(
            torch.zeros_like, (of_states[0], ctx.inner[0], *ctx.saved_tensors)
        )
        tensors = *ctx.saved_tensors, *ctx.inner, of_states, of_cell, of_gates, *slopes
        ctx.kernels.call("lstm_backward", *ctx.sizes, *tensors)
        return None, *slopes, of_gates.sum((0, 1))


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
