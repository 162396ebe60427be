"""Ids as tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from iterdec.core.vocabulary import PAD, STOP, UNKNOWN


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    table = np.full((len(rows), max(map(len, rows))), PAD, dtype=np.int64)
    for row, ids in zip(table, rows, strict=True):
        row[: len(ids)] = ids
    return torch.from_numpy(table)


def known(ids: Tensor, vocabulary: int) -> Tensor:
    return ids.where(ids < vocabulary, UNKNOWN)


def make_decodable(scores: Tensor) -> Tensor:
    """Set the scores of `PAD`, `UNKNOWN` and `START`, which are the ids below `STOP`, to -inf."""
    scores[..., :STOP] = -torch.inf
    return scores
