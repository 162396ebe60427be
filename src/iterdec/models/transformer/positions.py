"""How the Transformer tells positions apart."""

import torch
from torch import Tensor, nn


class Positions(nn.Module):
    """The base of a position encoding, and itself the absence of one. Override any of the hooks.

    Each attention module gets an instance of its own, as do the encoder's and the decoder's input.
    Positions are [length] integers, with the start marker at 0. A hook may be given any part of a
    sequence, or several end to end as one row, so it must go by the positions alone.
    """

    cross_attention = False
    """Whether `rotate` and `bias` also apply where the decoder attends to the source."""

    def __init__(self, width: int, heads: int, radius: int) -> None:
        super().__init__()
        self.width, self.heads, self.radius = width, heads, radius

    def embed(self, states: Tensor, positions: Tensor) -> Tensor:
        """Change the token embeddings, [rows, length, width], before the first layer."""
        return states

    def rotate(self, vectors: Tensor, positions: Tensor) -> Tensor:
        """Change queries or keys, [rows, heads, length, width / heads], before they meet."""
        return vectors

    def bias(
        self, queries: Tensor, query_positions: Tensor, key_positions: Tensor
    ) -> Tensor | None:
        """A term for the scaled scores, which broadcasts to [rows, heads, queries, keys]."""
        return None


class Absolute(Positions):
    """Sines and cosines, added to the embeddings."""

    def embed(self, states: Tensor, positions: Tensor) -> Tensor:
        angles = _angles(positions, self.width)
        waves = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        return states + waves[:, : self.width]


class Relative(Positions):
    """A learned key and bias for each distance up to the radius, shared by the heads."""

    cross_attention = True

    def __init__(self, width: int, heads: int, radius: int) -> None:
        super().__init__(width, heads, radius)
        self.keys = nn.Parameter(torch.randn(2 * radius + 1, width // heads))
        self.biases = nn.Parameter(torch.randn(2 * radius + 1))

    def bias(self, queries: Tensor, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        by_distance = (queries @ self.keys.T + self.biases) * queries.shape[-1] ** -0.5
        bins = ((query_positions + self.radius)[:, None] - key_positions).clamp_(0, 2 * self.radius)
        return by_distance.gather(3, bins.expand(*queries.shape[:2], -1, -1))


class Rotary(Positions):
    """RoPE: channels k and k + half form a plane, turned by an angle that grows with position."""

    def rotate(self, vectors: Tensor, positions: Tensor) -> Tensor:
        half, odd = divmod(vectors.shape[-1], 2)
        x, y, unpaired = vectors.split([half, half, odd], dim=-1)
        angles = _angles(positions, 2 * half)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([x * cos - y * sin, x * sin + y * cos, unpaired], dim=-1)


class Alibi(Positions):
    """ALiBi: a penalty in proportion to distance, on a slope of 2^(-8h / heads) for head h."""

    def bias(self, queries: Tensor, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        slopes = 2 ** (-8 / self.heads * torch.arange(1, self.heads + 1, device=queries.device))
        return -slopes[:, None, None] * (query_positions[:, None] - key_positions).abs()


POSITIONS: dict[str, type[Positions]] = {
    "none": Positions,
    "absolute": Absolute,
    "relative": Relative,
    "rope": Rotary,
    "alibi": Alibi,
}


def overrides(positions: Positions, hook: str) -> bool:
    return getattr(type(positions), hook) is not getattr(Positions, hook)


def _angles(positions: Tensor, channels: int) -> Tensor:
    """[length, pairs of channels]"""
    exponents = torch.arange(0, channels, 2, device=positions.device) / channels
    return positions[:, None] * 10_000**-exponents
