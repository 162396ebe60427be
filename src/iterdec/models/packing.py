"""A batch without its padding. Only attention needs rows, so all else runs on real tokens alone."""

from functools import cached_property

import torch
from torch import Tensor

from iterdec.core.vocabulary import PAD


class Packing:
    """Where the real tokens of padded ids, [rows, length], lie when put end to end.

    Each row begins at position 0, or else at its entry of `firsts`.
    """

    def __init__(self, ids: Tensor, firsts: Tensor | None = None) -> None:
        self.shape = ids.shape
        self._real = (ids != PAD).flatten()
        self._kept = self._real.nonzero()[:, 0]
        self._slots = (self._real.cumsum(0) - 1).clamp_(min=0)  # Padding borrows a real token.
        columns = torch.arange(ids.shape[1], device=ids.device)
        places = columns if firsts is None else firsts[:, None] + columns
        self.token_places = self.pack(places.expand_as(ids))
        self.places = places.minimum(self.token_places.max())  # A user's table may end there.
        """[length] if the rows share their positions, and otherwise [rows, length]."""
        self.token_rows = self._kept // ids.shape[1]

    @cached_property
    def extents(self) -> Tensor:
        """[rows, 2]: where each row's tokens begin, and how many they are."""
        counts = self._real.view(self.shape).sum(1)
        return torch.stack([counts.cumsum(0) - counts, counts], dim=1)

    def pack(self, padded: Tensor) -> Tensor:
        """From [rows, length, ...] to [tokens, ...]."""
        return padded.flatten(0, 1).index_select(0, self._kept)

    def unpack(self, packed: Tensor) -> Tensor:
        """The reverse. Padding holds finite values, which the caller must mask or ignore."""
        return packed.index_select(0, self._slots).unflatten(0, self.shape)
