"""The words of the training data that stay out of the vocabulary, and so can only be copied."""

from collections import Counter
from collections.abc import Callable, Sequence

from iterdec.core.settings import Settings
from iterdec.core.steps import Example
from iterdec.core.task import Task


def kept_unseen(
    task: Task, settings: Settings, examples: Sequence[Example]
) -> Callable[[str], bool] | None:
    """What tells those words, or None if there can be none."""
    if not settings.unknown_rate:  # Such a model is not taught to copy unseen words.
        return None
    if settings.min_sources == 1:
        return task.is_label
    scarce, is_label = scarce_copies(examples, settings.min_sources), task.is_label
    return lambda word: word in scarce or bool(is_label and is_label(word))


def scarce_copies(examples: Sequence[Example], fewest: int) -> set[str]:
    """The words that are in an answer just when they are in its source, and in few sources.

    All that a model could learn of such a word is where it stood, which misleads it elsewhere.
    """
    sources = Counter(word for source in {one.source for one in examples} for word in set(source))
    changed = {word for one in examples for word in set(one.source) ^ set(one.answer)}
    return {word for word, count in sources.items() if count < fewest} - changed
