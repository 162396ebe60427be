"""The attention of attention.h, as a function that torch can differentiate."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from iterdec.models.kernels import Kernels, addresses


class PackedAttention(NamedTuple):
    """What `table` and `extra` hold is said in the C file that turns scores into weights."""

    kernels: Kernels
    rows: Tensor
    """[rows, 4]: where each row's queries begin and how many they are, and the same for keys."""
    radius: int
    extra: Tensor
    dropped: int = 0
    """The share of weights to drop, out of 65,536."""
    seed: int = 0
    """Of 32 bits. It says which are dropped."""

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, table: Tensor) -> Tensor:
        """The first three, like the result, have their tokens end to end."""
        inputs = (one.contiguous() for one in (queries, keys, values, table))
        return _Attend.apply(self, *inputs)  # type: ignore[no-untyped-call]

    def run(self, name: str, *tensors: Tensor) -> None:
        terms = self.radius, self.extra, torch.tensor([self.dropped, self.seed])
        if self.kernels.call(name, len(self.rows), self.rows, *terms, *tensors):
            raise MemoryError


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, attention: PackedAttention, *inputs: Tensor) -> Tensor:
        ctx.attention, mixed = attention, torch.zeros_like(inputs[0])
        ctx.save_for_backward(*inputs)
        attention.run("attention_forward", addresses(inputs), mixed)
        return mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        slopes = [torch.zeros_like(one) for one in inputs]
        arguments = addresses(inputs), gradient.contiguous(), addresses(slopes)
        ctx.attention.run("attention_backward", *arguments)
        return None, *slopes
