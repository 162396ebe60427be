"""Self-attention that does not blur as the input grows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.vocabulary import PAD
from iterdec.models.blocks import in_blocks_of
from iterdec.models.kernels import Kernels, find_kernels
from iterdec.models.kernels.attention import PackedAttention

MASKED = -1e9
"""Stands in for -inf, which would give NaN where every position is masked."""

BLOCK = 32
"""Queries at a time. It bounds memory on long inputs, and spares most keys on the wrong side."""

LONG = 1024
"""On a longer row, training keeps no scores, and computes them again for the backward pass."""

BIAS_SCALE = 8
"""Biases are stored divided by this, so that they learn faster than the matrices."""

LEAK = 3
"""In training, all of a head's scores rise by up to this many times the noise's scale."""


class Sides:
    """A batch of ids as it is and mirrored, where looking left is looking right."""

    def __init__(self, ids: Tensor, heads: int) -> None:
        self._ids, self._heads = ids, heads
        self.words = torch.stack([ids, ids.flip(1)], dim=1)[:, :, None].float()
        self.real = (ids != PAD)[..., None].float()

    @cached_property
    def extents(self) -> Tensor:
        """[rows, 4]: where each row's queries begin and how many are real, and so for keys."""
        rows, length = self._ids.shape
        return torch.stack([torch.arange(rows) * length, (self._ids != PAD).sum(1)] * 2, dim=1)

    def split(self, projected: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [rows, side, head, length, head width]."""
        parts = projected.unflatten(-1, (2, 3, self._heads // 2, -1))  # Side, part and head.
        rightward, leftward = parts.permute(2, 3, 0, 4, 1, 5)
        return torch.stack([rightward, leftward.flip(-2)], dim=2).unbind()

    def merge(self, mixed: Tensor) -> Tensor:
        """From the shape of the values to [rows, length, width]."""
        rightward, leftward = mixed.transpose(2, 3).unbind(1)
        return torch.cat([rightward, leftward.flip(1)], dim=2).flatten(2)


class NearestAttention(nn.Module):
    """Each head finds the nearest match on one side; half look right and half look left.

    Going outward from the query, each key takes the share sigmoid(score) of the weight that is
    left (stick-breaking). Unlike under softmax, a match keeps its weight however many keys lie
    beyond it, and a head that finds no match returns zero. A score is a scaled dot product, plus a
    bias on the distance clipped to `radius`, plus a bias if the two tokens are the same word.

    A key that is no match still takes a sliver, and over a long input the slivers add up. Training
    raises the scores at random, which is as if each key stood there many times.
    """

    def __init__(self, width: int, heads: int, radius: int, noise: float) -> None:
        super().__init__()
        self.radius, self.noise = radius, noise
        self.project_in = nn.Linear(width, 3 * width, bias=False)
        self.project_out = nn.Linear(width, width, bias=False)
        # Every other head starts out looking for its own word, which is slow to learn from nothing.
        matching = (torch.arange(heads // 2) % 2).expand(2, -1)  # [side, head]
        distance = torch.randn(2, heads // 2, radius) * 0.8 - 2 - 2 * matching[..., None]
        self.distance_bias = nn.Parameter(distance / BIAS_SCALE)
        self.same_word_bias = nn.Parameter(6 * matching / BIAS_SCALE)

    def forward(self, states: Tensor, sides: Sides) -> Tensor:
        if kernels := find_kernels("span", self, self.same_word_bias.numel(), states.shape[-1]):
            return self.project_out(self._by_kernel(kernels, states, sides))
        queries, keys, values = self._project(states, sides)
        weigh, terms = self._weighing(queries, keys, sides)

        def attend(block: slice, values: Tensor, *terms: Tensor) -> Tensor:
            return weigh(block, *terms) @ values[..., block.start + 1 :, :]

        if states.shape[1] > LONG:
            mixed = in_blocks_of(BLOCK, attend, None, values, *terms)
        else:
            mixed = torch.cat([attend(block, values, *terms) for block in _blocks(states)], dim=-2)
        return self.project_out(sides.merge(mixed))

    def weights(self, states: Tensor, sides: Sides) -> Tensor:
        """[rows, queries, keys], averaged over the heads on each side."""
        queries, keys, _ = self._project(states, sides)
        weigh, terms = self._weighing(queries, keys, sides)
        blocks = [F.pad(weigh(one, *terms).mean(2), (one.start + 1, 0)) for one in _blocks(states)]
        both = torch.cat(blocks, dim=-2)
        return both[:, 0] + both[:, 1].flip(1, 2)

    def _by_kernel(self, kernels: Kernels, states: Tensor, sides: Sides) -> Tensor:
        rightward, leftward = self._noise(sides)[..., 0, :].unbind(1)
        extra = torch.cat([sides.words[:, 0], rightward, leftward.flip(-1)], dim=1).mT.contiguous()
        table = BIAS_SCALE * torch.cat([self.distance_bias, self.same_word_bias[..., None]], dim=-1)
        parts = self.project_in.weight.view(2, 3, -1, states.shape[-1]).unbind(1)
        queries, keys, values = (F.linear(states, part.flatten(0, 1)) for part in parts)
        attend = PackedAttention(kernels, sides.extents, self.radius, extra)
        return attend(queries, keys, values, table)

    def _project(self, states: Tensor, sides: Sides) -> tuple[Tensor, ...]:
        # Zero values are mask enough. Padding lies beyond every real key on the right, where it
        # can only take weight that was left over, and no real query has any on its left.
        return sides.split(self.project_in(states * sides.real))

    def _weighing(
        self, queries: Tensor, keys: Tensor, sides: Sides
    ) -> tuple[Callable[..., Tensor], tuple[Tensor, ...]]:
        """`weigh` and its trained `terms`, which `in_blocks_of` must be handed for their gradients.

        `weigh(block, *terms)` gives a block's weights on the keys that follow its first query.
        """
        words, length = sides.words, keys.shape[-2]
        queries = queries * queries.shape[-1] ** -0.5
        positions = torch.arange(length, device=words.device)
        distance = (positions - positions[:BLOCK, None]).clamp_(0, self.radius)
        distance_bias = F.pad(BIAS_SCALE * self.distance_bias, (1, 0), value=MASKED)[..., distance]
        same_word_bias = BIAS_SCALE * self.same_word_bias[..., None, None]
        noise = self._noise(sides) if self.training and self.noise else None

        def weigh(
            block: slice,
            queries: Tensor,
            keys: Tensor,
            distance_bias: Tensor,
            same_word_bias: Tensor,
        ) -> Tensor:
            later, count = slice(block.start, length), length - block.start
            # In floats, since torch is slow with booleans.
            same_word = (words[..., block, None] - words[..., None, later]).eq_(0)
            scores = (queries[..., block, :] @ keys[..., later, :].mT).to(distance_bias.dtype)
            scores.add_(distance_bias[..., :count, :count])
            scores.addcmul_(same_word, same_word_bias)
            if noise is not None:
                scores.add_(noise[..., later])
            return stick_breaking(scores)

        return weigh, (queries, keys, distance_bias, same_word_bias)

    def _noise(self, sides: Sides) -> Tensor:
        """[rows, side, head, 1, length]"""
        rows, length, _ = sides.real.shape
        of_keys = sides.real.new_zeros(rows, *self.same_word_bias.shape, 1, length)
        if not (self.training and self.noise):
            return of_keys
        of_keys.normal_()
        return self.noise * (of_keys + LEAK * torch.rand_like(of_keys[..., :1]))


def _blocks(states: Tensor) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, states.shape[1], BLOCK)]


def stick_breaking(scores: Tensor) -> Tensor:
    """w[j] = sigmoid(z[j]) * the product of 1 - sigmoid(z[k]) over k < j, for j from 1 on.

    Scores that need no gradient are overwritten.
    """
    if scores.requires_grad:
        return _StickBreaking.apply(scores)  # type: ignore[no-untyped-call]
    return _taken(scores.neg_().sigmoid_().cumprod_(-1))


def _taken(left: Tensor) -> Tensor:
    """What each key takes, from what is left after it."""
    # The threshold keeps out subnormal numbers, on which many CPUs are slow.
    left = F.threshold(left, 1e-17, 0, inplace=True)
    return left[..., :-1] - left[..., 1:]


class _StickBreaking(torch.autograd.Function):
    """With its gradient written out, which is quicker than autograd's way through logarithms."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor) -> Tensor:
        passed = scores.neg().clamp_(-40, 40).sigmoid_()  # No subnormal numbers here either.
        weights = _taken(passed.cumprod(-1))
        ctx.save_for_backward(passed, weights)
        return weights

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        passed, weights = ctx.saved_tensors
        weighted = F.pad(gradient * weights, (1, 0))
        from_here_on = weighted.flip(-1).cumsum(-1).flip(-1)
        return weighted.addcmul_(passed - 1, from_here_on)
