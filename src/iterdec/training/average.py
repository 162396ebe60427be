"""A moving average of a model's weights, which is steadier than the weights themselves."""

import copy

import torch

from iterdec.models.interface import Model


class Average:
    def __init__(self, model: Model, span: int) -> None:
        self._live, self._span = model, span
        self.model = copy.deepcopy(model).requires_grad_(False)

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Early on the span is shorter, so that the first weights are soon forgotten."""
        share = max(1 / self._span, 9 / (updates + 9))
        pairs = zip(self.model.state_dict().values(), self._live.state_dict().values(), strict=True)
        for mean, live in pairs:
            mean.lerp_(live, share) if mean.is_floating_point() else mean.copy_(live)
