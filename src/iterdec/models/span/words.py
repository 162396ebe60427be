"""The output layer for a large vocabulary.

All the logits of a batch would take gigabytes, and moving them about would take most of the time.
Training needs only their `logsumexp`, and the logit of the word to emit.
"""

import math
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

SAMPLE = 1024
TILE = {"cpu": 2**18, "cuda": 2**25}
"""Logits at a time: as many as stay in a CPU's cache, or keep a GPU busy."""
FEWEST_WORDS = 256
"""In a tile, since a narrower product is slow."""


class Words(NamedTuple):
    """An output layer."""

    weights: Tensor  # [words, width]
    biases: Tensor  # [words]

    def log_total(self, states: Tensor, needed: Tensor) -> Tensor:
        """The `logsumexp` of each state's logits, or 0 where it is not `needed`."""
        states = states.to(self.weights.dtype)
        totals = _LogTotal.apply(states[needed], *self)  # type: ignore[no-untyped-call]
        return totals.new_zeros(needed.shape).masked_scatter(needed, totals)

    def appended_to(self, others: Tensor, states: Tensor) -> Tensor:
        """`others` and then the words' logits, which are written in place to spare a copy."""
        count = others.shape[-1]
        logits = others.new_empty(*others.shape[:-1], count + len(self.biases))
        logits[..., :count] = others
        rest = logits.flatten(0, -2)[:, count:]
        torch.addmm(self.biases, states.flatten(0, -2), self.weights.T, out=rest)
        return logits

    def sampled(self, likely: Tensor) -> Self:
        """Far fewer words with about the same total: the `likely` ids, and some for the rest."""
        is_likely = torch.zeros_like(self.biases, dtype=torch.bool).index_fill_(0, likely, True)
        kept, rest = is_likely.nonzero()[:, 0], (~is_likely).nonzero()[:, 0]
        stride = max(1, len(rest) // SAMPLE)
        ids = torch.cat([kept, rest[::stride]])
        return type(self)(self.weights[ids], self.biases[ids] + math.log(stride) * ~is_likely[ids])


class _LogTotal(torch.autograd.Function):
    """A tile of words at a time, which the backward pass computes again."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        size = max(FEWEST_WORDS, TILE[states.device.type] // max(len(states), 1))
        ctx.tiles = [slice(start, start + size) for start in range(0, len(biases), size)]
        totals = torch.full_like(states[:, 0], -torch.inf)
        with torch.autocast(states.device.type, enabled=False):  # Both passes must round alike.
            for tile in ctx.tiles:
                logits = torch.addmm(biases[tile], states, weights[tile].T)
                most = logits.amax(1)
                totals = totals.logaddexp(logits.sub_(most[:, None]).exp_().sum(1).log() + most)
        ctx.save_for_backward(states, weights, biases, totals)
        return totals

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weights, biases, totals = ctx.saved_tensors
        of_states, of_weights, of_biases = map(torch.zeros_like, (states, weights, biases))
        scaled = gradient[:, None] * states
        with torch.autocast(states.device.type, enabled=False):
            for tile in ctx.tiles:
                logits = torch.addmm(biases[tile], states, weights[tile].T)
                shares = logits.sub_(totals[:, None]).exp_()
                of_states.addmm_(shares, weights[tile])
                of_weights[tile], of_biases[tile] = shares.T @ scaled, gradient @ shares
        return gradient[:, None] * of_states, of_weights, of_biases
