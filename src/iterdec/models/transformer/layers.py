"""The Transformer's layers, over packed states."""

from typing import Literal, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.models.packing import Packing
from iterdec.models.transformer.attention import Attention, Cache, Context
from iterdec.models.transformer.dropout import Dropout

Norm = Literal["pre", "post"]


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

    def __init__(self, width: int, norm: Norm, dropout: float) -> None:
        super().__init__()
        self.before = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        self.after = nn.LayerNorm(width) if norm == "post" else nn.Identity()
        self.dropout = Dropout(dropout)

    def forward(self, states: Tensor, change: Tensor) -> Tensor:
        return self.after(self.dropout(change).to(states.dtype).add_(states))

    def through(self, block: nn.Module, states: Tensor) -> Tensor:
        """The whole path, for a block that needs only the states."""
        return self(states, block(self.before(states)))


class EncoderLayer(nn.Module):
    def __init__(
        self, attention: Attention, width: int, hidden: int, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.attention = attention
        self.around_attention = Residual(width, norm, dropout)
        self.feed_forward = FeedForward(width, hidden, dropout)
        self.around_feed_forward = Residual(width, norm, dropout)

    def forward(self, states: Tensor, packing: Packing, mask: Tensor) -> Tensor:
        inner = self.around_attention.before(states)
        context = self.attention.context(inner, packing)
        states = self.around_attention(states, self.attention(inner, packing, context, mask))
        return self.around_feed_forward.through(self.feed_forward, states)


class Masks(NamedTuple):
    """What a decoder's queries may not see."""

    output: Tensor
    source: Tensor


class DecoderLayer(nn.Module):
    def __init__(
        self, own: Attention, cross: Attention, width: int, hidden: int, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.attention = own
        self.around_attention = Residual(width, norm, dropout)
        self.cross = cross
        self.around_cross = Residual(width, norm, dropout)
        self.feed_forward = FeedForward(width, hidden, dropout)
        self.around_feed_forward = Residual(width, norm, dropout)

    def forward(
        self,
        states: Tensor,
        packing: Packing,
        source: Context,
        masks: Masks,
        cache: Cache | None,
        maps: list[Tensor] | None,
    ) -> Tensor:
        inner = self.around_attention.before(states)
        if cache is None:
            own = self.attention.context(inner, packing)
        else:
            new = self.attention.keys_and_values(inner, packing)
            own = cache.extend(*new, packing, masks.output.shape[-1])
        states = self.around_attention(states, self.attention(inner, packing, own, masks.output))
        inner = self.around_cross.before(states)
        if maps is not None:
            maps.append(self.cross.weights(inner, packing, source, masks.source))
        states = self.around_cross(states, self.cross(inner, packing, source, masks.source))
        return self.around_feed_forward.through(self.feed_forward, states)
