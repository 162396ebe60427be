"""Beam search for a step's output, over any model's incremental decoder."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from iterdec.models.interface import Decoder, Hypothesis

TOLERANCE = 0.01
"""The most that the prefixes left when search stops could add to a listed output, as a share."""


class _Prefix(NamedTuple):
    """One row of the decoder. The rows of an input lie together."""

    input: int
    choices: tuple[int, ...]
    score: float


class _Extension(NamedTuple):
    score: float
    row: int
    choice: int


@dataclass
class _Ranking:
    """The outputs that have ended for one input."""

    count: int
    max_length: int
    length_penalty: float
    floor: float
    found: dict[tuple[int, ...], Hypothesis] = field(default_factory=dict)

    def add(self, ids: list[int], score: float, complete: bool) -> None:
        # Only a complete output has a closing id, so it never merges with a cut one.
        ids = ids if complete else ids[: self.max_length]
        if same := self.found.get(tuple(ids)):
            score = _summed(same.score, score)
        self.found[tuple(ids)] = Hypothesis(ids, score, complete)

    def best(self) -> list[Hypothesis]:
        best = heapq.nlargest(self.count, self.found.values(), key=self._rank)
        return [one for one in best if self._rank(one) >= self.floor]

    def narrow(self, live: float) -> bool:
        """Forget outputs that cannot make the list, and say whether the list is now final.

        `live` is the log of the live prefixes' total probability. At most, all of it goes to one
        output: one already found, or a new one of the greatest length allowed. The list is final
        once that could not put another output on it, reorder it, or much change a score.
        """
        best = self.best()
        bar = self._rank(best[-1]) if len(best) == self.count else self.floor
        self.found = {
            ids: one
            for ids, one in self.found.items()
            if self._ceiling(one, live) > bar or one in best
        }
        return (
            live / (self.max_length + 1) ** self.length_penalty <= bar
            and len(self.found) == len(best)
            and all(self._ceiling(low, live) <= self._rank(high) for high, low in pairwise(best))
            and all(live <= one.score + math.log(TOLERANCE) for one in best)
        )

    def _rank(self, one: Hypothesis) -> float:
        return one.rank(self.length_penalty)

    def _ceiling(self, one: Hypothesis, live: float) -> float:
        return self._rank(replace(one, score=_summed(one.score, live)))


def beam_search(
    decoder: Decoder,
    max_lengths: Sequence[int],
    width: int,
    count: int = 1,
    length_penalty: float = 0.0,
    floors: Sequence[float] | None = None,
) -> list[list[Hypothesis]]:
    """Up to `count` distinct outputs for each input, best first, from `width` prefixes at a time.

    Choices that spell the same ids merge as they end. Until then their decoder states differ, so
    each takes a place in the beam. Outputs that rank below their input's floor are not sought.
    """
    rankings = [
        _Ranking(count, limit, length_penalty, floor)
        for limit, floor in zip(max_lengths, floors or [-math.inf] * len(max_lengths), strict=True)
    ]
    prefixes = [_Prefix(index, (), 0.0) for index in range(len(rankings))]
    while prefixes:
        log_probs = decoder.log_probs()
        device = log_probs.device
        chosen = _best_extensions(prefixes, log_probs, width)
        _select(decoder, [one.row for one in chosen], len(prefixes), device)
        prefixes = [
            _Prefix(prefixes[row].input, (*prefixes[row].choices, choice), score)
            for score, row, choice in chosen
        ]
        ends = decoder.advance(torch.tensor([one.choice for one in chosen], device=device))
        live = _retire(decoder, prefixes, *ends, rankings)
        kept = _undecided(prefixes, live, rankings)
        _select(decoder, kept, len(prefixes), device)
        prefixes = [prefixes[row] for row in kept]
    return [ranking.best() for ranking in rankings]


def _best_extensions(prefixes: list[_Prefix], log_probs: Tensor, width: int) -> list[_Extension]:
    """The `width` likeliest ways to go on for each input, or as many as are allowed."""
    top = log_probs.topk(min(width, log_probs.shape[1]))
    values, choices = top.values.tolist(), top.indices.tolist()

    def best_first(row: int) -> Iterator[_Extension]:
        for log_prob, choice in zip(values[row], choices[row], strict=True):
            if log_prob != -math.inf:
                yield _Extension(prefixes[row].score + log_prob, row, choice)

    chosen: list[_Extension] = []
    for _, rows in groupby(range(len(prefixes)), key=lambda row: prefixes[row].input):
        chosen += islice(heapq.merge(*map(best_first, rows), key=lambda one: -one.score), width)
    return chosen


def _retire(
    decoder: Decoder,
    prefixes: list[_Prefix],
    complete: Tensor,
    written: Tensor,
    rankings: list[_Ranking],
) -> list[int]:
    """Rank the prefixes that have just ended or passed their limit, and return the other rows."""
    live = []
    states = zip(prefixes, complete.tolist(), written.tolist(), strict=True)
    for row, (prefix, done, length) in enumerate(states):
        ranking = rankings[prefix.input]
        fits = length <= ranking.max_length
        if done or not fits:
            ranking.add(decoder.spell(prefix.input, prefix.choices), prefix.score, complete=fits)
        else:
            live.append(row)
    return live


def _undecided(prefixes: list[_Prefix], live: list[int], rankings: list[_Ranking]) -> list[int]:
    """The live rows of the inputs whose lists could still change."""
    kept = []
    for index, group in groupby(live, key=lambda row: prefixes[row].input):
        rows = list(group)
        if not rankings[index].narrow(_summed(*(prefixes[row].score for row in rows))):
            kept += rows
    return kept


def _select(decoder: Decoder, rows: list[int], present: int, device: torch.device) -> None:
    # Selecting copies the decoder's whole state, which is wasted if no row moves or none is left.
    if rows and rows != list(range(present)):
        decoder.select(torch.tensor(rows, device=device))


def _summed(*scores: float) -> float:
    """The log of the total probability, which rounding must not lift above 1."""
    return min(float(np.logaddexp.reduce(scores)), 0.0)
