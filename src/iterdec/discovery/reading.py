"""Telling a source's values from its operators.

A source's *shape* is a string with one character for each operator token and `SLOT` for each
value, so that the parts of a source can be found by a regular expression. No one reading suits
every notation, so several are offered, and the search keeps the one that explains most.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

from iterdec.core.steps import Example, Tokens

T = TypeVar("T")

SLOT = "_"
FIRST_CODE = 0x10000
"""Operators are numbered from here, clear of surrogates and of a regular expression's syntax."""

FEW_ANSWERS = 64
MOST_CLASSES = 6
RARE = 0.01
"""Words that make up less than this share of the answers are taken to be of one class."""
ALIKE = 0.07
"""The most total variation, beyond sampling noise, between the neighbours of words of a class."""


@dataclass(frozen=True, slots=True)
class Item:
    """A stretch of a source: one operator token, or a value."""

    start: int
    stop: int
    value: Tokens | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    example: Example
    shape: str
    values: tuple[Tokens, ...]


@dataclass(frozen=True)
class Reading:
    words: frozenset[str]
    """The words of which values are made."""
    lexicon: Mapping[str, Tokens] = field(default_factory=dict)
    """Source words that stand for other words of the answers."""
    joins: bool = False
    """Whether neighbouring words form one value. The remaining fields say where."""
    never_first: frozenset[str] = frozenset()
    never_last: frozenset[str] = frozenset()
    always_first: frozenset[str] = frozenset()
    always_last: frozenset[str] = frozenset()
    keywords: frozenset[Tokens] = frozenset()
    """Operators that happen to be spelt with the words of values."""
    codes: dict[str, str] = field(default_factory=dict, compare=False)

    def items(self, source: Tokens) -> Iterator[Item]:
        start = 0
        while start < len(source):
            stop = self._value_end(source, start)
            if stop > start and source[start:stop] not in self.keywords:
                yield Item(start, stop, source[start:stop])
            else:
                stop = max(stop, start + 1)
                for at in range(start, stop):
                    yield Item(at, at + 1, self.lexicon.get(source[at]))
            start = stop

    def read(self, example: Example) -> Pair:
        items = list(self.items(example.source))
        shape = (SLOT if item.value else self._code(example.source[item.start]) for item in items)
        return Pair(example, "".join(shape), tuple(item.value for item in items if item.value))

    def spell(self, shape: str, values: Sequence[Tokens]) -> Tokens:
        """The source that has this shape and these values."""
        words, rest = list(self.codes), iter(values)
        parts = (next(rest) if one == SLOT else [words[ord(one) - FIRST_CODE]] for one in shape)
        return tuple(word for part in parts for word in part)

    def _code(self, word: str) -> str:
        return self.codes.setdefault(word, chr(FIRST_CODE + len(self.codes)))

    def _value_end(self, source: Tokens, start: int) -> int:
        if source[start] not in self.words or source[start] in self.never_first:
            return start
        stop = start + 1
        while (
            self.joins
            and stop < len(source)
            and source[stop] in self.words
            and source[stop] not in self.always_first
            and source[stop - 1] not in self.always_last
        ):
            stop += 1
        while stop > start and source[stop - 1] in self.never_last:
            stop -= 1
        return stop


def readings(examples: Sequence[Example]) -> Iterator[Reading]:
    """Values as runs of the answers' words, as single words, and as a class of source words."""
    in_sources = Counter(word for example in examples for word in example.source)
    in_answers = Counter(word for example in examples for word in example.answer)
    few = common_answers(examples) is not None
    # A wrong answer may hold an operator, but far less often than the sources do.
    words = {word for word, count in in_answers.items() if count >= in_sources[word] / 200}
    lexicon = {} if few else _lexicon(examples, in_sources)
    if not few:  # With many symbols, some are in no answer by chance.
        words |= {word for word, count in in_sources.items() if count < RARE * len(examples)}
    yield _runs(examples, frozenset(words), lexicon)
    yield Reading(frozenset(words), lexicon)
    for members in _classes(examples, in_sources):
        if few:
            yield Reading(frozenset(words | members))
        elif kept := {word: value for word, value in lexicon.items() if word in members}:
            # The others may be operators that write a word of their own.
            yield Reading(frozenset(words), kept)


def common_answers(examples: Sequence[Example]) -> list[Tokens] | None:
    """The possible answers, if they are few."""
    counts = Counter(example.answer for example in examples)
    common = counts.most_common(min(FEW_ANSWERS, len(examples) // 4))
    covered = sum(count for _, count in common) >= 0.97 * len(examples)
    return (
        [answer for answer, count in common if count >= len(examples) / 2000] if covered else None
    )


def spread(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` items, evenly spaced."""
    return items[:: len(items) // count + 1]


def atom(shapes: Sequence[str]) -> str:
    """A value with the operators that always stand beside it, as in `push 3`."""
    gaps = [shape.split(SLOT) for shape in shapes]
    before = shared_start([gap[::-1] for one in gaps for gap in one[:-1]])[::-1]
    return before + SLOT + shared_start([gap for one in gaps for gap in one[1:]])


def shared_start(shapes: Sequence[str]) -> str:
    first, last = min(shapes, default=""), max(shapes, default="")
    return first[: next((at for at, one in enumerate(first) if one != last[at]), None)]


def _runs(
    examples: Sequence[Example], words: frozenset[str], lexicon: Mapping[str, Tokens]
) -> Reading:
    """A value is a stretch in which each word stands where it may stand in an answer."""
    answers = [example.answer for example in examples if example.answer]
    counts = Counter(word for answer in answers for word in answer)
    firsts, lasts = (Counter(answer[end] for answer in answers) for end in (0, -1))
    rare = {word for word in words if counts[word] < RARE * counts.total()}

    def seldom(places: Counter[str]) -> frozenset[str]:
        found = {word for word in words - rare if places[word] < 0.02 * counts[word]}
        pooled = sum(places[word] for word in rare) < 0.02 * sum(counts[word] for word in rare)
        return frozenset(found | rare if pooled else found)

    places = seldom(firsts), seldom(lasts), seldom(counts - firsts), seldom(counts - lasts)
    if len(answers) > 0.98 * counts.total():
        return Reading(words, lexicon)
    plain = Reading(words, lexicon, True, *places)
    return Reading(words, lexicon, True, *places, _keywords(examples, plain))


def _keywords(examples: Sequence[Example], reading: Reading) -> frozenset[Tokens]:
    """Runs that many sources have and hardly any answer, such as `max` among lower-case letters."""
    runs = Counter(
        run
        for example in examples
        for run in dict.fromkeys(item.value for item in reading.items(example.source))
        if run and len(run) > 1
    )
    answers = "\n".join("\0".join(("", *example.answer, "")) for example in examples)
    return frozenset(
        run
        for run, count in runs.most_common(100)
        if count >= 0.03 * len(examples) and answers.count("\0".join(("", *run, ""))) < count / 30
    )


def _lexicon(examples: Sequence[Example], in_sources: Counter[str]) -> dict[str, Tokens]:
    """Gives each word that only answers have to the source word without which it never comes."""
    with_word = Counter(word for example in examples for word in dict.fromkeys(example.source))
    having: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        for word in dict.fromkeys(example.answer):
            if word not in in_sources:
                having[word].append(example)
    meanings: dict[str, list[str]] = defaultdict(list)
    for word, group in having.items():
        beside = Counter(one for example in group for one in dict.fromkeys(example.source))
        needed = [one for one, count in beside.items() if count >= max(3, 0.9 * len(group))]
        rarest = min(needed, key=with_word.__getitem__, default=None)
        if rarest is not None and with_word[rarest] < min(2 * len(group), 0.9 * len(examples)):
            meanings[rarest].append(word)
    return {
        one: tuple(sorted(words, key=lambda word: _place(word, having[words[0]])))
        for one, words in meanings.items()
    }


def _place(word: str, examples: Sequence[Example]) -> int:
    return sum(example.answer.index(word) for example in examples if word in example.answer)


def _classes(examples: Sequence[Example], counts: Counter[str]) -> list[set[str]]:
    """Groups of common words that have the same neighbours."""
    neighbours: dict[str, Counter[tuple[bool, str]]] = defaultdict(Counter)
    for example in examples:
        for left, right in pairwise(("", *example.source, "")):
            neighbours[left][True, right] += 1
            neighbours[right][False, left] += 1

    def alike(one: str, other: str) -> bool:
        a, b, m, n = neighbours[one], neighbours[other], counts[one], counts[other]
        distance = sum(abs(a[key] / m - b[key] / n) for key in a | b) / 4
        noise = sum((count / (m * n)) ** 0.5 for count in (a + b).values()) / 4
        return distance < ALIKE + noise

    classes: dict[str, set[str]] = {}
    for word, _ in counts.most_common(FEW_ANSWERS):
        leader = next((one for one in classes if alike(one, word)), word)
        classes.setdefault(leader, set()).add(word)
    return [members for members in classes.values() if len(members) > 1][:MOST_CLASSES]
