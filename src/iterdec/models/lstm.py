"""An LSTM layer that trains in the kernels of lstm.h, and a pair that reads both ways."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from iterdec.models.kernels import PADDING, Kernels, find_kernels


def both_ways(forwards: nn.LSTM, backwards: nn.LSTM, inputs: Tensor, present: Tensor) -> Tensor:
    # Each row is reversed within its own length, which is quicker than packing.
    rows, places = (torch.arange(size, device=inputs.device) for size in present.shape)
    mirror = (present.sum(1, keepdim=True) - 1 - places) % len(places) + len(places) * rows[:, None]

    def mirrored(states: Tensor) -> Tensor:
        return states.flatten(0, 1).index_select(0, mirror.flatten()).unflatten(0, present.shape)

    from_end = mirrored(recur(backwards, mirrored(inputs)))
    return torch.cat([recur(forwards, inputs), from_end], -1)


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
