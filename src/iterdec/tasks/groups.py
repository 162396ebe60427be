"""Which of a user's rows are about the same word, and so are held out together.

A model that has seen other forms of a lemma passes a test on it without learning to inflect.
"""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import filterfalse, islice, pairwise
from statistics import fmean

from boltons.iterutils import bucketize

from iterdec.core.steps import TAB, Example, Tokens, is_tag

LEAST_WORDS = 20
"""A column with fewer different values holds kinds or labels, which training must all see."""
FEW_SOURCES = 4
"""With fewer sources to a value, holding it out loses little more than holding out one does."""
MORE_ALIKE, PAIRS_COMPARED, CHARACTERS_COMPARED = 0.3, 300, 60

Pair = tuple[Tokens, Tokens]


def group_sources(examples: Iterable[Example]) -> list[list[Tokens]]:
    """The different sources in groups, in the order of their first rows.

    Sources belong together if they share the column that holds their word, as a lemma's forms do,
    or if they share an answer and that marks them as one word, as with its spellings.
    """
    pairs = _pairs(examples)
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.get(node, node)) != node:
            parents[node] = parents.get(parent, parent)
            node = parent
        return node

    words = _words(pairs)
    if spellings := _spellings(pairs, words):
        for first, *others in spellings:
            for other in others:
                parents[root(other)] = root(first)
        groups = list(bucketize(words, lambda source: root(words[source])).values())
        # Shared answers can chain most rows together, as sums do, and then they mark no word.
        if 2 * max(map(len, groups)) <= len(words):
            return groups
    return list(bucketize(words, words.get).values())


def may_be_classes(examples: Iterable[Example]) -> bool:
    """Whether its answers have so many spellings each that they may be a closed set of names."""
    pairs = _pairs(examples)
    if len(pairs) < FEW_SOURCES * len({answer for _, answer in pairs}):
        return False
    spellings = _spellings(pairs, _words(pairs))
    return sum(map(len, spellings)) >= FEW_SOURCES * len(spellings) > 0


def letters(tokens: Tokens) -> str:
    """A text in one form, however it was split into tokens."""
    return unicodedata.normalize("NFC", "".join(tokens).replace(" ", ""))


def _pairs(examples: Iterable[Example]) -> list[Pair]:
    return list(dict.fromkeys((one.source, one.answer) for one in examples))


def _words(pairs: Sequence[Pair]) -> dict[Tokens, str]:
    """Each source's word: the first column that answers resemble, or that has many rare values."""
    whole = {source: letters(source) for source, _ in pairs}
    if not any(TAB in one for one in whole.values()):
        return whole
    cells = {source: letters((*filterfalse(is_tag, source),)).split(TAB) for source in whole}
    for number in range(min(map(len, cells.values()))):
        column = {source: own[number] for source, own in cells.items()}
        if (values := len(set(column.values()))) >= LEAST_WORDS:
            sample = pairs[:: len(pairs) // PAIRS_COMPARED + 1]
            sides = [(column[source], letters(answer)) for source, answer in sample]
            if FEW_SOURCES * values > len(column) or _are_alike(sides, sides):
                return column
    return whole


def _spellings(pairs: Sequence[Pair], words: dict[Tokens, str]) -> list[list[str]]:
    """Each answer's words, if those are far more alike than the words of different answers."""
    by_answer = bucketize(pairs, lambda pair: letters(pair[1]), lambda pair: words[pair[0]])
    groups = [list(dict.fromkeys(group)) for group in by_answer.values()]
    within = (pair for group in groups for pair in islice(pairwise(group), 3))
    firsts = [(group[0], group[0]) for group in groups]
    return groups if len(groups) >= LEAST_WORDS and _are_alike(within, firsts) else []


def _are_alike(pairs: Iterable[tuple[str, str]], rows: Sequence[tuple[str, str]]) -> bool:
    """Whether these are far more alike than the two sides of different `rows` are."""

    def likeness(found: Iterable[tuple[str, str]]) -> float:
        cut = ([one[:CHARACTERS_COMPARED] for one in pair] for pair in found)
        ratios = (SequenceMatcher(None, left, right).ratio() for left, right in cut)
        return fmean([*islice(ratios, PAIRS_COMPARED)] or [0])

    ends = zip(rows, reversed(rows), strict=True)  # Neighbours are alike in a sorted file.
    apart = likeness((one[0], other[1]) for one, other in ends if one != other)
    return likeness(pairs) >= apart + MORE_ALIKE
