"""A label is what one token of an input writes: up to `LONGEST` codes, padded with `NOTHING`.

A code is `COPY`, `FLIP` or a token. A token is twice its word, and one more for a capital.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from iterdec.core.kinds import CAPITAL, PLACES
from iterdec.core.vocabulary import PAD, UNKNOWN
from iterdec.models.batching import EncodedStep
from iterdec.models.ids import padded
from iterdec.models.tagger.alignment import LONGEST, MULTIPLIER, Ints, Scores, Stretches

NOTHING, COPY, FLIP, OTHER = 0, 1, 2, 2 * UNKNOWN + 1
"""`FLIP` copies a letter in its other case. A label with `OTHER` is any that is not listed."""
FIRST = np.pad(np.array([[OTHER], [NOTHING], [COPY]]), ((0, 0), (0, LONGEST - 1)))
COPIED = 2
"""The labels that every model has, and the number of the last."""
MOST = 1024


def tokens_of(ids: Tensor) -> Tensor:
    return 2 * (ids % PLACES) + (ids // PLACES == CAPITAL)


def written(codes: Tensor, tokens: Tensor) -> Tensor:
    """The tokens that labels write, [..., code], beside those `tokens` of the input."""
    own = tokens[..., None]
    return codes.where(codes != COPY, own).where(codes != FLIP, own ^ 1) * (own != PAD)


class Pairs:
    """A batch of steps as tokens, without the ids that close the outputs."""

    def __init__(self, steps: Sequence[EncodedStep]) -> None:
        self.inputs = tokens_of(padded([one.input for one in steps])).numpy()
        outputs = padded([one.output for one in steps])
        outputs[range(len(steps)), [len(one.output) - 1 for one in steps]] = PAD
        self.outputs = tokens_of(outputs).numpy()

    def stretches(self) -> Stretches:
        return Stretches(self.inputs // 2, self.outputs[:, :-1] // 2)

    def labels(self, scores: Scores) -> Ints:
        """[rows, places, code]."""
        lengths = self.stretches().best(scores).lengths[..., None]
        places = lengths.cumsum(1) - lengths + np.arange(LONGEST)
        rows = np.arange(len(places))[:, None, None]
        tokens = self.outputs[rows, places.clip(max=self.outputs.shape[1] - 1)]
        own = self.inputs[..., None]
        codes = np.select([tokens == own, tokens == own ^ 1], [COPY, FLIP], tokens)
        codes = np.where(np.arange(LONGEST) < lengths, codes, NOTHING)
        codes[lengths.sum((1, 2)) < (self.outputs != PAD).sum(1)] = FIRST[0]
        return codes


def numbers_of(labels: Ints, listed: Ints) -> Ints:
    """Each label's place in the list, or 0."""
    keys, wanted = keys_of(listed), keys_of(labels)
    order = keys.argsort()
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, 0)


def extended(listed: Ints, used: Ints, vocabulary: int) -> Ints:
    """With the labels that are used more than once, the commonest first, while there is room."""
    _, firsts, counts = np.unique(keys_of(used), return_index=True, return_counts=True)
    new = used[firsts[np.argsort(-counts, kind="stable")[: (counts > 1).sum()]]]
    is_new = (numbers_of(new, listed) == 0) & (new[:, 0] != OTHER) & (new.max(1) < 2 * vocabulary)
    return np.concatenate([listed, new[is_new]])[:MOST]


def keys_of(rows: Ints) -> Ints:
    """A hash of each, which padding does not change."""
    return rows @ np.cumprod(np.full(rows.shape[-1], MULTIPLIER)).view(np.int64)
