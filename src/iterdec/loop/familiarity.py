"""Whether a source is like those that a model was trained on. It never changes an answer.

A source is looked at in several views, each a row of patterns. A pattern that no training source
has is a novelty. Training sources have some too, against each other, so a source is unfamiliar
only if it has more than its length would bring by chance.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from random import Random

from iterdec.core.kinds import CAPITAL, DIGIT, OTHER, SMALL, fold
from iterdec.core.steps import Tokens, Unit, is_tag

CHANCE = 0.015
"""In each view, at most this share of ordinary sources should be flagged."""
MOST_TOKENS = 200_000
"""Of more training data, a sample is enough."""
CLASSES = {CAPITAL: "A", SMALL: "a", OTHER: "o", DIGIT: "9"}


@dataclass(frozen=True)
class View:
    patterns: list[int]
    """The hashes of those that training has."""
    rate: float
    """The novelties for each pattern of a training source, against all the others."""

    @cached_property
    def known(self) -> frozenset[int]:
        return frozenset(self.patterns)


@dataclass(frozen=True)
class Familiarity:
    unit: Unit
    digits: tuple[int, int]
    """The shortest and the longest run of digits. One outside them differs only in length."""
    views: list[View]

    def is_unfamiliar(self, source: Tokens) -> bool:
        rows = zip(self.views, _patterns(source, self.unit, self.digits), strict=True)
        return bool(source) and any(
            _chance(_novelties(row, width, view.known.__contains__), view.rate * len(row)) < CHANCE
            for view, (width, row) in rows
        )


def learn_familiarity(sources: Sequence[Tokens], unit: Unit) -> Familiarity:
    distinct = list(dict.fromkeys(sources))
    count = len(distinct) * MOST_TOKENS // max(sum(map(len, distinct)), MOST_TOKENS)
    sample = Random("familiar").sample(distinct, max(count, 1))
    runs = [len(run) for one in sample for run in re.findall("9+", _shape(one, unit))] or [1]
    digits, views = (min(runs), max(runs)), []
    for rows in zip(*(_patterns(source, unit, digits) for source in sample), strict=True):
        counts = Counter(pattern for _, row in rows for pattern in set(row))
        shared = {pattern for pattern, count in counts.items() if count > 1}
        novelties = sum(_novelties(row, width, shared.__contains__) for width, row in rows)
        views.append(View(sorted(counts), (novelties + 0.1) / sum(len(row) for _, row in rows)))
    return Familiarity(unit, digits, views)


def _patterns(source: Tokens, unit: Unit, digits: tuple[int, int]) -> list[tuple[int, list[int]]]:
    """For each view, the width of its patterns and their hashes."""
    runs = [(mark, len([*run])) for mark, run in groupby(_shape(source, unit))]
    outline = [mark + "A" * (mark == "A" and size > 1) for mark, size in runs]
    sized = [
        mark * min(max(size, digits[0]), digits[1]) if mark == "9" else mark for mark, size in runs
    ]
    alike = ["9" if token.isdigit() else token for token in source]  # Any digit may follow any.
    views = (1, source), (2, alike), (3, outline), (3, sized)
    return [(width, _hashes(["^^", *row, "$$"], width)) for width, row in views]


def _shape(source: Tokens, unit: Unit) -> str:
    """Its text without its tags, with each letter and digit as its class."""
    words = (classes(token) for token in source if not is_tag(token))
    return (" " if unit == "words" else "").join(words)


@lru_cache(maxsize=2**16)
def classes(token: str) -> str:
    return "".join(CLASSES.get(fold(character)[1], character) for character in token)


def _hashes(row: Sequence[str], width: int) -> list[int]:
    patterns = zip(*(row[start:] for start in range(width)), strict=False)
    return [zlib.crc32("\0".join(one).encode(errors="surrogatepass")) for one in patterns]


def _novelties(row: Sequence[int], width: int, is_known: Callable[[int], bool]) -> int:
    """One new token makes `width` new patterns in a row, which count once."""
    return sum(math.ceil(len([*run]) / width) for known, run in groupby(row, is_known) if not known)


def _chance(count: int, mean: float) -> float:
    """Of at least `count` events, by Poisson's law."""
    terms = (math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(count))
    return 1 - sum(terms)
