"""The words of the training data that stay out of the vocabulary, and so can only be copied."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from iterdec.core.settings import Settings
from iterdec.core.steps import TAB, Example
from iterdec.core.task import Task
from iterdec.tasks.groups import letters

PRIVATE_SOURCES = 5
"""A word of a user's rows that fewer sources have may be a name or a code."""
CODE_SOURCES, CODE_DIGITS = 2, 3


def kept_unseen(
    task: Task, settings: Settings, examples: Sequence[Example]
) -> Callable[[str], bool] | None:
    """What tells those words, or None if there can be none."""
    if not settings.unknown_rate:  # Such a model is not taught to copy unseen words.
        return None
    if settings.min_sources == 1:
        return task.is_label
    scarce, is_label = scarce_copies(examples, settings.min_sources), task.is_label
    if task.kind == "file" and settings.min_sources >= PRIVATE_SOURCES:
        scarce |= private_words(examples)
    return lambda word: word in scarce or bool(is_label and is_label(word))


def scarce_copies(examples: Sequence[Example], fewest: int) -> set[str]:
    """The words that are in an answer just when they are in its source, and in few sources.

    All that a model could learn of such a word is where it stood, which misleads it elsewhere.
    """
    changed = {word for one in examples for word in set(one.source) ^ set(one.answer)}
    return {word for word, count in _sources(examples).items() if count < fewest} - changed


def private_words(examples: Sequence[Example]) -> set[str]:
    """The rare words that a model need not know: it only copies them, or else passes over them."""
    sources = _sources(examples)
    made = {one.source: set(one.answer) - set(one.source) for one in examples}
    uses = Counter(word for words in made.values() for word in words)
    written = {word for one in examples for word in one.answer if word not in one.source}
    rare = {word for word in sources.keys() - written if sources[word] < PRIVATE_SOURCES}
    copied = rare.intersection(word for one in examples for word in one.answer)
    # A rare word beside a rare answer may be what calls for it, as in a translation.
    telling = (one for one in made if any(uses[word] < PRIVATE_SOURCES for word in made[one]))
    codes = {word for word in rare if sources[word] <= CODE_SOURCES and not word.startswith(TAB)}
    codes -= copied.union(*telling)
    return copied | codes if len(codes) >= PRIVATE_SOURCES else copied  # A few may be operators.


def spelled_out(examples: Iterable[Example]) -> set[str]:
    """Where one side is by characters, the rare words of the other that are copies all the same."""
    found = defaultdict(list)
    for row in {(one.source, one.answer) for one in examples}:
        for side, text in zip(row, map(letters, reversed(row)), strict=True):
            for word in set(side):
                found[word].append(word in text)
    return {word for word, own in found.items() if len(own) < PRIVATE_SOURCES and all(own)}


def rare_codes(words: Iterable[str], examples: Iterable[Example]) -> set[str]:
    """The words that look like codes and are in at most two rows, whatever answers make of them."""
    rows = {(one.source, one.answer, *one.outputs) for one in examples}
    counts = Counter(word for row in rows for word in set(chain(*row)))
    rare = (word for word in words if counts[word] <= CODE_SOURCES)
    return {word for word in rare if sum(map(str.isdigit, word)) >= CODE_DIGITS}


def _sources(examples: Sequence[Example]) -> Counter[str]:
    return Counter(word for source in {one.source for one in examples} for word in set(source))
