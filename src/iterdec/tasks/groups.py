"""Which of a user's rows are about the same word, and so are held out together.

A model that has seen other forms of a lemma passes a test on it without learning to inflect.
"""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import islice, pairwise, takewhile
from statistics import fmean

from boltons.iterutils import bucketize

from iterdec.core.steps import TAB, Example, Tokens

LEAST_WORDS = 20
"""A column with fewer different values holds kinds or labels, which training must all see."""
MORE_ALIKE, PAIRS_COMPARED, CHARACTERS_COMPARED = 0.3, 300, 60


def group_sources(examples: Iterable[Example]) -> list[list[Tokens]]:
    """The different sources in groups, in the order of their first rows.

    Sources belong together if they share their first column, as a lemma's forms do, or if they
    share an answer and that marks them as one word, as with its spellings.
    """
    pairs = list(dict.fromkeys((one.source, one.answer) for one in examples))
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.get(node, node)) != node:
            parents[node] = parents.get(parent, parent)
            node = parent
        return node

    words = {source: tuple(takewhile(lambda one: one[0] != TAB, source)) for source, _ in pairs}
    if len(set(words.values())) < LEAST_WORDS:
        words = {source: source for source in words}
    by_answer = bucketize(pairs, lambda pair: pair[1], lambda pair: words[pair[0]])
    spellings = [list(dict.fromkeys(group)) for group in by_answer.values()]
    if len(spellings) >= LEAST_WORDS and _are_spellings(spellings):
        for first, *others in spellings:
            for other in others:
                parents[root(other)] = root(first)
        groups = list(bucketize(words, lambda source: root(words[source])).values())
        # Shared answers can chain most rows together, as sums do, and then they mark no word.
        if 2 * max(map(len, groups)) <= len(words):
            return groups
    return list(bucketize(words, words.get).values())


def letters(tokens: Tokens) -> str:
    """A text in one form, however it was split into tokens."""
    return unicodedata.normalize("NFC", "".join(tokens).replace(" ", ""))


def _are_spellings(groups: Sequence[Sequence[Tokens]]) -> bool:
    """Whether the sources of one answer are far more alike than those of different ones."""

    def likeness(pairs: Iterable[Sequence[Tokens]]) -> float:
        texts = (
            [letters(one)[:CHARACTERS_COMPARED] for one in pair]
            for pair in islice(pairs, PAIRS_COMPARED)
        )
        return fmean([SequenceMatcher(None, left, right).ratio() for left, right in texts] or [0])

    ends = zip(groups, reversed(groups), strict=True)  # Neighbours are alike in a sorted file.
    within = likeness(pair for group in groups for pair in islice(pairwise(group), 3))
    return (
        within >= likeness((one[0], other[0]) for one, other in ends if one != other) + MORE_ALIKE
    )
