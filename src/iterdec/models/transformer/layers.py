"""The Transformer's layers, over packed states and under any position encoding."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.settings import Settings
from iterdec.models.blocks import in_blocks
from iterdec.models.dropout import Dropout
from iterdec.models.packing import Packing
from iterdec.models.transformer.positions import Positions, overrides


class Context(NamedTuple):
    """What attention looks at. Key j of a row is at position j."""

    keys: Tensor  # [rows, heads, length, width / heads]
    values: Tensor

    def select(self, rows: Tensor) -> "Context":
        return Context(self.keys.index_select(0, rows), self.values.index_select(0, rows))


def additive(hidden: Tensor) -> Tensor:
    """A term for the scores: -inf where a key is hidden, and elsewhere 0."""
    return torch.zeros_like(hidden, dtype=torch.float).masked_fill_(hidden, -torch.inf)


class Attention(nn.Module):
    """States are [tokens, width]. A mask is additive, and [rows or 1, 1, queries or 1, keys]."""

    def __init__(self, width: int, heads: int, positions: Positions | None, dropout: float) -> None:
        super().__init__()
        self.heads, self.positions = heads, positions
        self.dropout = Dropout(dropout)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def queries(self, states: Tensor, packing: Packing) -> Tensor:
        """[tokens, heads, width / heads]"""
        return self._placed(self.query(states), packing)

    def keys_and_values(self, states: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        """Each [tokens, heads, width / heads]."""
        return self._placed(self.key(states), packing), self._split(self.value(states))

    def context(self, states: Tensor, packing: Packing) -> Context:
        return Context(*(_by_head(part, packing) for part in self.keys_and_values(states, packing)))

    def forward(self, states: Tensor, packing: Packing, context: Context, mask: Tensor) -> Tensor:
        def attend(block: slice, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            queries, hidden = queries[:, :, block], mask[:, :, block] if mask.shape[2] > 1 else mask
            bias = self._bias(queries, packing.places[..., block], keys.shape[2])
            if queries.is_cuda:  # On a CPU the fused kernel is the slower, with heads this small.
                terms = (hidden if bias is None else hidden + bias).to(queries.dtype)
                return F.scaled_dot_product_attention(
                    queries, keys, values, terms, self.dropout.rate
                )
            return self.dropout(_weights(queries, keys, bias, hidden)) @ values

        queries = _by_head(self.queries(states, packing), packing)
        mixed = in_blocks(attend, self.positions, queries, *context)
        return self.out(packing.pack(mixed.transpose(1, 2).flatten(2)))

    def weights(self, states: Tensor, packing: Packing, context: Context, mask: Tensor) -> Tensor:
        """The mean over heads of the weights that `forward` uses: [rows, queries, keys]."""
        queries, keys = _by_head(self.queries(states, packing), packing), context.keys
        bias = self._bias(queries, packing.places, keys.shape[2])
        return _weights(queries, keys, bias, mask).mean(1)

    def _split(self, states: Tensor) -> Tensor:
        return states.view(states.shape[0], self.heads, -1)

    def _placed(self, states: Tensor, packing: Packing) -> Tensor:
        vectors = self._split(states)
        if self.positions is None or not overrides(self.positions, "rotate"):
            return vectors
        as_one_row = vectors.transpose(0, 1)[None]
        return self.positions.rotate(as_one_row, packing.token_places)[0].transpose(0, 1)

    def _bias(self, queries: Tensor, places: Tensor, keys: int) -> Tensor | None:
        if self.positions is None:
            return None
        key_places = torch.arange(keys, device=places.device)
        if places.ndim == 1:
            return self.positions.bias(queries, places, key_places)
        # An encoding takes one list of positions, so rows that each have their own become one row.
        as_one_row = queries.transpose(0, 1).flatten(1, 2)[None]
        bias = self.positions.bias(as_one_row, places.flatten(), key_places)
        if bias is None:
            return None
        bias = bias.expand(*as_one_row.shape[:3], keys)
        return bias[0].unflatten(1, places.shape).transpose(0, 1)


class Cache:
    """One layer's keys and values for the output so far, in buffers that grow when full."""

    def __init__(self, like: Context) -> None:
        self._held = Context(*(torch.zeros_like(part) for part in like))

    def extend(self, keys: Tensor, values: Tensor, packing: Packing, length: int) -> Context:
        """Write packed keys and values at their places, and return the first `length` places."""
        if length > self._held.keys.shape[2]:
            more = 2 * length - self._held.keys.shape[2]
            self._held = Context(*(F.pad(part, (0, 0, 0, more)) for part in self._held))
        for held, new in zip(self._held, (keys, values), strict=True):
            held[packing.token_rows, :, packing.token_places] = new
        return Context(*(part[:, :, :length] for part in self._held))

    def select(self, rows: Tensor) -> None:
        self._held = self._held.select(rows)


def _by_head(vectors: Tensor, packing: Packing) -> Tensor:
    return packing.unpack(vectors).transpose(1, 2).contiguous()


def _weights(queries: Tensor, keys: Tensor, bias: Tensor | None, mask: Tensor) -> Tensor:
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
    return (scores if bias is None else scores.add_(bias)).add_(mask).softmax(-1)


Attend = Callable[[Attention, Tensor], Tensor]
"""Applies an attention to states. It knows where the keys and values are, and what is hidden."""


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__(nn.Linear(width, hidden), Dropout(dropout), nn.Linear(hidden, width))

    def forward(self, states: Tensor) -> Tensor:
        first, dropout, second = self
        assert isinstance(dropout, Dropout)
        assert isinstance(second, nn.Linear)
        hidden = first(states)
        if not dropout.rate:
            return second(hidden.relu_())
        # ReLU passes no gradient through a zero, so autograd need not keep the mask.
        hidden.detach().mul_(dropout.kept(hidden))
        return F.linear(hidden.relu_(), second.weight * dropout.scale, second.bias)


class Residual(nn.Module):
    """The path around a block, with its LayerNorm before the block or after the sum."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.before = nn.LayerNorm(settings.width) if settings.norm == "pre" else nn.Identity()
        self.after = nn.LayerNorm(settings.width) if settings.norm == "post" else nn.Identity()
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        change = block(self.before(states))
        return self.after(self.dropout(change).to(states.dtype).add_(states))


class Layer(nn.Module):
    """Of the encoder or, with an attention to the source, of the decoder."""

    def __init__(self, settings: Settings, own: Attention, cross: Attention | None = None) -> None:
        super().__init__()
        self.attention = own
        self.around_attention = Residual(settings)
        self.cross = cross
        self.around_cross = Residual(settings) if cross else None
        self.feed_forward = FeedForward(settings.width, settings.feed_forward, settings.dropout)
        self.around_feed_forward = Residual(settings)

    def forward(self, states: Tensor, attend: Attend) -> Tensor:
        states = self.around_attention(states, partial(attend, self.attention))
        if self.cross and self.around_cross:
            states = self.around_cross(states, partial(attend, self.cross))
        return self.around_feed_forward(states, self.feed_forward)
