"""Attention over long inputs, a block of queries at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import get_device_states, set_device_states

LONG = 256
"""Attention over more keys than this is computed for `BLOCK` queries at a time."""
BLOCK = 64


def in_blocks(attend: Callable[..., Tensor], module: nn.Module | None, *inputs: Tensor) -> Tensor:
    """`attend(block, *inputs)` for all queries, in memory that grows linearly on long inputs.

    The inputs begin with queries and keys which, like the result, have positions on their last
    axis but one. `module` holds any parameters that `attend` uses.
    """
    if inputs[1].shape[-2] <= LONG or inputs[0].shape[-2] <= BLOCK:
        return attend(slice(None), *inputs)
    return in_blocks_of(BLOCK, attend, module, *inputs)


def in_blocks_of(
    size: int, attend: Callable[..., Tensor], module: nn.Module | None, *inputs: Tensor
) -> Tensor:
    """Like `in_blocks`, for `size` queries at a time however few the keys are."""
    parameters = () if module is None else module.parameters()
    return _InBlocks.apply(  # type: ignore[no-untyped-call]
        size, attend, len(inputs), *inputs, *parameters
    )


class _InBlocks(torch.autograd.Function):
    """The backward pass computes each block again.

    Torch's checkpointing leaves a graph for each block, which fragments the heap by gigabytes.
    """

    @staticmethod
    def forward(
        ctx: Any, size: int, attend: Callable[..., Tensor], count: int, *tensors: Tensor
    ) -> Tensor:
        length = tensors[0].shape[-2]
        ctx.attend, ctx.parameters = attend, tensors[count:]
        ctx.blocks = [slice(start, start + size) for start in range(0, length, size)]
        kind = tensors[0].device.type
        precision = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        ctx.autocast = partial(torch.autocast, kind, *precision, cache_enabled=False)
        ctx.random = torch.get_rng_state(), *get_device_states(tensors[0])
        ctx.save_for_backward(*tensors[:count])
        for block in ctx.blocks:
            piece = attend(block, *tensors[:count])
            if block.start == 0:
                result = piece.new_empty(*piece.shape[:-2], length, piece.shape[-1])
            result[..., block, :] = piece
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [tensor.detach().requires_grad_() for tensor in ctx.saved_tensors]
        tensors = [*inputs, *ctx.parameters]
        totals = {tensor: torch.zeros_like(tensor) for tensor in tensors if tensor.requires_grad}
        cpu_state, gpus, gpu_states = ctx.random
        with torch.random.fork_rng(gpus):  # So that dropout drops what it did before.
            torch.set_rng_state(cpu_state)
            set_device_states(gpus, gpu_states)
            for block in ctx.blocks:
                with torch.enable_grad(), ctx.autocast():
                    piece = ctx.attend(block, *inputs)
                parts = torch.autograd.grad(
                    piece, list(totals), gradient[..., block, :], allow_unused=True
                )
                for total, part in zip(totals.values(), parts, strict=True):
                    if part is not None:
                        total += part
        return None, None, None, *map(totals.get, tensors)
