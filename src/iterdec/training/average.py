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
        self._means, self._weights = _averaged(self.model), _averaged(model)
        averaged, saved = set(self._weights), model.state_dict(keep_vars=True)
        self._copied = [name for name, value in saved.items() if value not in averaged]

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Early on the span is shorter, so that the first weights are soon forgotten."""
        share = max(1 / self._span, 9 / (updates + 9))
        torch._foreach_lerp_(self._means, self._weights, share)
        if self._copied:
            own, live = self.model.state_dict(), self._live.state_dict()
            for name in self._copied:
                own[name].copy_(live[name])


def _averaged(model: Model) -> list[Tensor]:
    """No buffers, since the mean of a mask's infinities would be NaN."""
    return [value for value in model.parameters() if value.is_floating_point()]
