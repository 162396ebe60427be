"""Dropout that is quick on a CPU."""

import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Module):
    """Cuts each random number into four: on a CPU, drawing them is most of dropout's cost."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._dropped = min(round(rate * LEVELS), LEVELS - 1)
        self.scale = 1 / (1 - self._dropped / LEVELS)

    @property
    def rate(self) -> float:
        """As it applies now."""
        return self._dropped / LEVELS if self.training else 0.0

    def forward(self, states: Tensor) -> Tensor:
        return states * self.kept(states).mul_(self.scale) if self.rate else states

    def kept(self, states: Tensor) -> Tensor:
        """1 for each activation to keep, and 0 for the rest."""
        count = states.numel()
        bits = states.new_empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[:count].view(states.shape).float()
        return draws.ge_(self._dropped - LEVELS // 2)
