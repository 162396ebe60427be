"""Whether an answer looks like those of training, as `2015-42-01` does not look like a date."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iterdec.loop.familiarity import classes

MOST_ANSWERS, MOST_DIGITS, LEAST_ANSWERS = 20_000, 4, 8
"""A number's first digit is judged if enough answers have it, and few different ones."""


@dataclass(frozen=True)
class Place:
    """The hashes of what training's answers show in one respect."""

    seen: list[int]
    doubt: float
    """The factor for the odds of an answer that shows something else."""


@dataclass(frozen=True)
class Patterns:
    places: dict[int, Place]

    def doubt(self, answer: str) -> float:
        found = ((self.places.get(place), shown) for place, shown in _shown(answer))
        return min((one.doubt for one, shown in found if one and shown not in one.seen), default=1)


def learn_patterns(answers: Sequence[str]) -> Patterns:
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    for answer in answers[:: len(answers) // MOST_ANSWERS + 1]:
        for place, shown in _shown(answer):
            counts[place][shown] += 1
    places = {}
    for place, seen in counts.items():
        once = sum(count == 1 for count in seen.values())
        is_fixed = not once and len(seen) <= MOST_DIGITS and seen.total() >= LEAST_ANSWERS
        # Good and Turing give the chance that a right answer is new. Of wrong ones, half may be.
        if (place < 0 or is_fixed) and (doubt := 2 * (once + 1) / (seen.total() + 2)) < 1:
            places[place] = Place(sorted(seen), doubt)
    return Patterns(places)


def _shown(answer: str) -> Iterator[tuple[int, int]]:
    """Its outline, with and without the lengths of its numbers, and the first digit of each."""
    sized = re.sub(r"([Aao])\1+", r"\1", classes(answer))
    yield -1, _hash(re.sub("9+", "9", sized))
    yield -2, _hash(sized)
    for number, digits in enumerate(re.findall(r"\d+", answer)):
        yield _hash(f"{number} {sized}"), _hash(digits[0])


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
