"""A moving average of a model's weights, which is steadier than the weights themselves."""

import copy

import torch
from torch import Tensor

from iterdec.models.interface import Model


class Average:
    def __init__(self, model: Model, span: int) -> None:
        self._live, self._span = model, span
        # `to` joins a recurrent layer's copied weights into the one block that cuDNN needs.
        self.model = copy.deepcopy(model).to(next(model.parameters()).device).requires_grad_(False)
        self._means: list[Tensor] = [*self.model.parameters()]
        self._weights: list[Tensor] = [*model.parameters()]

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Early on the span is shorter, so that the first weights are soon forgotten."""
        share = max(1 / self._span, 9 / (updates + 9))
        torch._foreach_lerp_(self._means, self._weights, share)
        for own, live in zip(self.model.buffers(), self._live.buffers(), strict=True):
            own.copy_(live)  # A mean of a mask's infinities would be NaN.
