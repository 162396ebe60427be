"""An n-gram model of rows of numbers, as one hash table that a graph can read too.

It is the mean of two models with interpolated, modified Kneser-Ney smoothing (Chen and Goodman,
1999), one for each direction. A row's log-probability under either is a sum with a term for each
n-gram in it: what its own count adds to the shorter estimate, and what it withholds as a context.
So the table holds one number for an n-gram, and a row needs no search for its longest matches.
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from iterdec.models.tagger.alignment import Ints

Floats = npt.NDArray[np.float64]
Small = npt.NDArray[np.int32]
"""A large file has tens of millions of n-grams."""
Flags = npt.NDArray[np.bool_]

FACTORS = np.array([535400173, 294203267, 431990123, 367841621, 481523893, 329178011, 403719137])
"""An n-gram's hash is the sum of its numbers, from the last, times these. They are below 2**30."""
ORDER, LONGEST_OF_ONE = len(FACTORS), 4
OUTSIDE, OPENING, CLOSING = range(1, 4)
"""No n-gram has the first of these numbers. The others are the ends of each row."""
MARKS, VALUES, SCALE = 1_048_573, 2**11, 64
"""An entry is `mark * VALUES + term * SCALE`. The mark tells the n-grams of one slot apart."""
SLOTS_EACH, MOST_MOVES = 1.2, 200
"""Each half of the table has so many slots for an n-gram."""


@dataclass(frozen=True)
class Order:
    """The different n-grams of one length."""

    hashes: Ints
    counts: Small
    is_safe: Flags
    """Whether several sources have it, or it is short and several have its head and its tail.
    So the safe n-grams of a single source form no chain from which to read it."""
    heads: Small
    """Among those that are one shorter, each without its last number."""
    tails: Small
    """And without its first."""
    opens: Flags
    closes: Flags


def scores_of(rows: Tensor, table: Tensor) -> Tensor:
    """The log-probability of each of [..., numbers], less a constant for each number."""
    before = torch.nn.functional.pad(rows, (ORDER - 1, 0), value=OUTSIDE)
    hashes, total = torch.zeros_like(rows), torch.zeros_like(rows)
    for back, factor in enumerate(FACTORS.tolist(), 1):
        hashes += before.narrow(-1, ORDER - back, rows.shape[-1]) * factor
        marks = hashes % MARKS * VALUES
        for start, size in halves(len(table)):
            terms = table.take(start + hashes % size) - marks
            total += terms * (terms.abs() < VALUES // 2)
    return total.sum(-1) / SCALE


def halves(slots: int) -> list[tuple[int, int]]:
    """The start and the size of each. An n-gram has one slot in either."""
    return [(0, slots // 2), (slots // 2, slots // 2 + 1)]


def tabled(hashes: Ints, terms: Floats) -> npt.NDArray[np.int32]:
    """By cuckoo hashing: an n-gram that loses its slot takes its other one."""
    owners = np.full(2 * int(SLOTS_EACH * len(hashes)) + 99, -1, np.int32)
    waiting = np.arange(len(hashes), dtype=np.int32)
    for start, size in halves(len(owners)) * MOST_MOVES:
        slots = start + hashes[waiting] % size
        evicted = owners[np.unique(slots)]
        owners[slots] = waiting
        waiting = np.concatenate([waiting[owners[slots] != waiting], evicted[evicted >= 0]])
    entries = np.zeros(len(hashes) + 1, np.int32)
    entries[:-1] = np.round(terms * SCALE).clip(1 - VALUES // 2, VALUES // 2 - 1)
    entries[:-1] += hashes % MARKS * VALUES
    return entries[owners]


def count(numbers: Ints, sources: Ints) -> list[Order]:
    """The n-grams in these joined rows. `sources` names that of each number's row."""
    starts = np.flatnonzero(numbers == OPENING)
    places = np.arange(len(numbers)) - np.repeat(starts, np.diff(starts, append=len(numbers)))
    hashes, ranks, orders = np.zeros_like(numbers), np.zeros(len(numbers), np.int32), []
    is_shared = np.ones(1, bool)
    for back, factor in enumerate(FACTORS):
        ends = np.flatnonzero(places >= back)
        hashes[ends] += numbers[ends - back] * factor
        found, firsts, own, times = np.unique(hashes[ends], True, True, True)
        at, counts = ends[firsts], times.astype(np.int32)
        heads, tails = ranks[at - 1], ranks[at]
        is_safe = is_shared[heads] & is_shared[tails] & (back < LONGEST_OF_ONE)
        is_shared = np.bincount(own, sources[ends] != sources[at][own]) > 0
        opens, closes = places[at] == back, numbers[at] == CLOSING
        orders.append(Order(found, counts, is_shared | is_safe, heads, tails, opens, closes))
        ranks[ends] = own
    return orders


def terms_of(orders: list[Order], to_share: bool) -> tuple[Ints, Floats]:
    """The hash and the term of each n-gram, or only of those that give no row away."""
    kept = [one.is_safe | (not to_share) for one in orders]
    terms = _terms(orders, kept, backwards=False)
    terms += _terms(orders, kept, backwards=True)
    is_kept = np.concatenate(kept)
    return np.concatenate([one.hashes for one in orders])[is_kept], terms[is_kept] / 2


def _terms(orders: list[Order], kept: list[Flags], backwards: bool) -> Floats:
    terms = [np.zeros(1)]
    chances = np.array([1 / len(orders[0].hashes)])
    for length, (own, is_kept) in enumerate(zip(orders, kept, strict=True), 1):
        contexts, shorter = (own.tails, own.heads) if backwards else (own.heads, own.tails)
        counts = own.counts
        if length < len(orders):  # How many different numbers lead to it, unless none can.
            longer = orders[length].heads if backwards else orders[length].tails
            leads = np.bincount(longer, minlength=len(counts))
            counts = np.where(own.closes if backwards else own.opens, counts, leads)
        shares = (counts - _discounts(counts)) * is_kept
        totals = np.maximum(np.bincount(contexts, counts, len(chances)), 1)
        withheld = 1 - np.bincount(contexts, shares, len(chances)) / totals
        inherited = withheld[contexts] * chances[shorter]
        chances = shares / totals[contexts] + inherited
        terms[-1] += np.log(withheld)
        terms.append(np.log(chances / inherited))
    return np.concatenate(terms[1:])


def _discounts(counts: Small) -> Floats:
    often = np.bincount(counts.clip(max=5), minlength=6)[1:5] + 1
    ratio, times = often[0] / (often[0] + 2 * often[1]), np.arange(1, 4)
    discounts = (times - (times + 1) * ratio * often[1:] / often[:-1]).clip(0.1, times - 0.01)
    return np.concatenate([[0], discounts])[counts.clip(max=3)]
