"""The Transformer's layers, over packed states."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from iterdec.models.transformer.attention import Attention, Cache, Context
from iterdec.models.transformer.packing import Packing

Norm = Literal["pre", "post"]


class Dropout(nn.Dropout):
    """On a CPU, cuts each random number into four, since drawing them is most of the cost."""

    def forward(self, states: Tensor) -> Tensor:
        if not (self.training and self.p):
            return states
        if states.is_cuda:
            return super().forward(states)
        count, dropped = states.numel(), min(round(self.p * 2**16), 2**16 - 1)
        bits = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[:count].view(states.shape).float()
        return states * draws.ge_(dropped - 2**15).div_(1 - dropped / 2**16)


class Residual(nn.Module):
    """The path around a block, with its LayerNorm before the block or after the sum."""

    def __init__(self, width: int, norm: Norm, dropout: float) -> None:
        super().__init__()
        self.before = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        self.after = nn.LayerNorm(width) if norm == "post" else nn.Identity()
        self.dropout = Dropout(dropout)

    def forward(self, states: Tensor, change: Tensor) -> Tensor:
        return self.after(self.dropout(change).to(states.dtype).add_(states))


class EncoderLayer(nn.Module):
    def __init__(
        self, attention: Attention, width: int, hidden: int, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.attention = attention
        self.around_attention = Residual(width, norm, dropout)
        self.feed_forward = _feed_forward(width, hidden)
        self.around_feed_forward = Residual(width, norm, dropout)

    def forward(self, states: Tensor, packing: Packing, mask: Tensor) -> Tensor:
        inner = self.around_attention.before(states)
        context = self.attention.context(inner, packing)
        states = self.around_attention(states, self.attention(inner, packing, context, mask))
        inner = self.around_feed_forward.before(states)
        return self.around_feed_forward(states, self.feed_forward(inner))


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
        self.feed_forward = _feed_forward(width, hidden)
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
        inner = self.around_feed_forward.before(states)
        return self.around_feed_forward(states, self.feed_forward(inner))


def _feed_forward(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, width))
