"""The Transformer's layers, over packed states."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.settings import Settings
from iterdec.models.transformer.attention import Attention
from iterdec.models.transformer.dropout import Dropout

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
