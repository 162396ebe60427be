"""Which stretch of an output each token of its input writes, with the stretches in order.

A token's stretch is likely if that token has written it elsewhere. Rounds of aligning and counting
find that out, with noise that fades, so that the first guesses do not stick.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from iterdec.core.vocabulary import PAD

Ints = npt.NDArray[np.int64]
Scores = npt.NDArray[np.float32]
"""By a hash of a token and a stretch, the logarithm of how often the one writes the other."""

LONGEST = 6
"""The most that one token writes."""
NEW = np.array([-4, -4, -8, -13, -18, -23, -28], np.float32)[:, None, None]
"""By its length, the score of a stretch that a token has not written. For a copy it is 0."""
NOISES = (1, 1, 1, 1, 1, 0.8, 0.8, 0.6, 0.6, 0.4, 0.2, 0)
BITS, MULTIPLIER = 22, np.uint64(0x9E3779B97F4A7C15)


class Path(NamedTuple):
    lengths: Ints  # [rows, places]. They add up to too few if the output is too long.
    slots: Ints
    """Where in the scores each stretch that was used lies."""


def no_scores() -> Scores:
    return np.full(2**BITS, -np.inf, np.float32)


def counted(paths: Iterable[Path]) -> Scores:
    slots, counts = np.unique(np.concatenate([one.slots for one in paths]), return_counts=True)
    scores = no_scores()
    # One use is the pair's own. Rounded, the sums are exact, and so ties all break alike.
    scores[slots[counts > 1]] = np.round(np.log(counts[counts > 1] - 1) * 64) / 64
    return scores


def learn(batches: Sequence["Stretches"], rng: np.random.Generator) -> Scores:
    scores = no_scores()
    for noise in NOISES:
        scores = counted(one.best(scores, (noise, rng)) for one in batches)
    return scores


class Stretches:
    """All that the tokens of a batch could write. Both sides are words, padded on the right."""

    def __init__(self, inputs: Ints, outputs: Ints) -> None:
        self._inputs, self._ends = inputs.astype(np.uint64), (outputs != PAD).sum(1)
        self._lasts = np.pad(outputs, ((0, 0), (1, 0))).astype(np.uint64)
        self._hashes = np.zeros((LONGEST + 1, *self._lasts.shape), np.uint64)  # [length, row, end]
        for length in range(1, LONGEST + 1):
            before = np.roll(self._hashes[length - 1], 1, axis=1)
            self._hashes[length] = (before ^ self._lasts) * MULTIPLIER + np.uint64(1)

    def best(self, scores: Scores, noise: tuple[float, np.random.Generator] | None = None) -> Path:
        (count, places), width = self._inputs.shape, self._lasts.shape[1]
        totals = np.full((count, LONGEST + width), -np.inf, np.float32)
        totals[:, LONGEST] = 0
        before = np.lib.stride_tricks.sliding_window_view(totals, width, 1).swapaxes(0, 1)[::-1]
        ways = []
        for words in self._inputs.T[..., None]:
            gains = np.maximum(scores[_slots(self._hashes, words)], NEW)
            np.maximum(gains[1], 0, out=gains[1], where=self._lasts == words)
            gains[1:, words[:, 0] == PAD] = -np.inf
            if noise:
                draws = noise[1].standard_exponential(gains.shape, np.float32)
                gains -= noise[0] * np.log(draws + 1e-9)
            ways.append(gains + before)
            totals[:, LONGEST:] = ways[-1].max(0)
        rows, ends = np.arange(count), self._ends.copy()
        lengths, slots = np.zeros((2, count, places), np.int64)
        for place in reversed(range(places)):
            own = lengths[:, place] = ways[place][:, rows, ends].argmax(0)
            slots[:, place] = _slots(self._hashes[own, rows, ends], self._inputs[:, place])
            ends -= own
        return Path(lengths, slots[(self._inputs != PAD) & (ends == 0)[:, None]])


def _slots(hashes: npt.NDArray[np.uint64], words: npt.NDArray[np.uint64]) -> Ints:
    return ((hashes ^ words << np.uint64(32)) * MULTIPLIER >> np.uint64(64 - BITS)).view(np.int64)
