"""From settings to a network."""

import torch

from iterdec.models.interface import Model
from iterdec.models.span import SpanModel
from iterdec.settings import Settings


def build_model(settings: Settings, vocabulary: int) -> Model:
    """A new model on the CPU, seeded without disturbing the caller's random numbers."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return SpanModel(
            vocabulary,
            width=settings.width,
            hidden=settings.feed_forward,
            heads=settings.heads,
            layers=settings.layers,
            radius=settings.radius,
        )
