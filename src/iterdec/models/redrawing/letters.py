"""Redrawing for a model that knows each token's kind: other letters, and other digits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import accumulate, pairwise
from random import Random

from boltons.iterutils import windowed

from iterdec.core.kinds import CAPITAL, DIGIT, OTHER, PLACES, SMALL
from iterdec.core.steps import NOT_COPIED
from iterdec.core.vocabulary import PAD, RESERVED
from iterdec.models.batching import EncodedStep, StepTable

GROUPS = {CAPITAL: SMALL, SMALL: SMALL, OTHER: OTHER, DIGIT: DIGIT}
"""By kind, which tokens may take each other's place. Spaces, marks and tags never change."""
KEPT_AT_START, KEPT_AT_END = 1, 2
"""The letters at each end of a copied stretch, which may decide what is written beside it."""
REDRAWN, RESIZED = 0.7, 0.15
"""The shares of the other letters that are drawn again, and that are dropped or doubled."""
REPEATED = 3
"""A shorter stretch that the output holds a second time is taken to be there by chance."""
MOST_CHOICES = 256


class Letters:
    def __init__(self, table: StepTable) -> None:
        groups: dict[int, Counter[int]] = defaultdict(Counter)
        # For each token and side, the tokens that stand on that side of it.
        self._beside: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for step in table:
            for id_ in filter(_may_change, step.input):
                groups[GROUPS[id_ // PLACES]][id_ % PLACES] += 1
            for left, right in pairwise([PAD, *(id_ % PLACES for id_ in step.input), PAD]):
                self._beside[left, 1][right] += 1
                self._beside[right, 0][left] += 1
        self._words = {
            group: [word for word, _ in counts.most_common(MOST_CHOICES)]
            for group, counts in groups.items()
        }
        self._weights, self._copies = cache(self._like), cache(copies)
        # Where every answer adds the same to its copies, no letter decides anything.
        first = _added(table[0])
        self._kept = 0 if all(_added(step) == first for step in table) else KEPT_AT_START

    def __call__(self, step: EncodedStep, rng: Random) -> EncodedStep:
        drawn: dict[int, list[int]] = {}
        origins = self._copies(tuple(step.input), tuple(step.output), self._kept)
        for place, origin in origins.items():
            if origin not in drawn:
                may_resize = self._kept > 0 or origins.get(place - 1) == origin - 1
                drawn[origin] = self._draw(step.input[origin], may_resize, rng)
        input_ = _replaced(step.input, drawn)
        output = _replaced(step.output, {place: drawn[origins[place]] for place in origins})
        return EncodedStep(input_, output, [NOT_COPIED] * len(output))

    def _draw(self, id_: int, may_resize: bool, rng: Random) -> list[int]:
        word, group = id_ % PLACES, GROUPS[id_ // PLACES]
        if group == DIGIT:  # Their number may matter, and their neighbours do not.
            return [rng.choice(self._words[group])]
        resized = may_resize and id_ // PLACES != CAPITAL and rng.random() < RESIZED
        if not resized and rng.random() >= REDRAWN:
            return [word]
        count = rng.choice((0, 2)) if resized else 1
        return rng.choices(self._words[group], cum_weights=self._weights(word, group), k=count)

    def _like(self, word: int, group: int) -> list[float]:
        """How often each word of a group has this one's neighbours, so vowels go for vowels."""
        words = self._words[group]
        weights = [0.0] * len(words)
        for side in 0, 1:
            for neighbour, count in self._beside[word, side].items():
                others = self._beside[neighbour, 1 - side]
                share = count / others.total()
                weights = [
                    old + share * others[one] for old, one in zip(weights, words, strict=True)
                ]
        least = 0.05 * sum(weights) / len(words) + 1e-9
        return list(accumulate(weight + least for weight in weights))


def copies(
    input_: Sequence[int], output: Sequence[int], kept: int = KEPT_AT_START
) -> dict[int, int]:
    """The places of the output that may change, each with the place that it is a copy of."""
    found = {}
    for origin, place, size in _stretches(input_, output):
        for offset in range(size):
            is_digit = input_[origin + offset] // PLACES == DIGIT
            if is_digit or kept <= offset < size - KEPT_AT_END or offset == kept == 0:
                found[place + offset] = origin + offset
    return found


def _added(step: EncodedStep) -> list[int]:
    """The tokens of its output that are no copies."""
    stretches = _stretches(step.input, step.output)
    copied = {place + offset for _, place, size in stretches for offset in range(size)}
    return [id_ for place, id_ in enumerate(step.output) if place not in copied]


def _stretches(input_: Sequence[int], output: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """What both hold, whatever its case, longest first: its start in each, and its length."""
    # Below zero, a token equals nothing on the other side.
    whole = [id_ % PLACES if _may_change(id_) else -1 for id_ in input_]
    unused, left = whole.copy(), [id_ % PLACES if _may_change(id_) else -2 for id_ in output]
    twins = set()
    for source, least in (unused, REPEATED), (whole, REPEATED), (unused, 1):
        while True:
            origin, place, size = SequenceMatcher(None, source, left, False).find_longest_match()
            if size < least:
                break
            found = tuple(source[origin : origin + size])
            unused[origin : origin + size], left[place : place + size] = [-1] * size, [-2] * size
            # In `01.01.1976`, nothing tells which number went where.
            if input_[origin] // PLACES == DIGIT and found in windowed(unused, size):
                twins.add(found)
            if found not in twins:
                yield origin, place, size


def _may_change(id_: int) -> bool:
    return id_ // PLACES in GROUPS and id_ % PLACES >= RESERVED


def _replaced(ids: Sequence[int], new: dict[int, list[int]]) -> list[int]:
    """Each new word takes the kind of the token that it replaces."""
    return [
        id_ - id_ % PLACES + word
        for place, id_ in enumerate(ids)
        for word in new.get(place, [id_ % PLACES])
    ]
