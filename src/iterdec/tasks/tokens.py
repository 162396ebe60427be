"""Choose from a user's pairs whether to split each side into words or into characters."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from iterdec.core.notes import note
from iterdec.core.settings import Overrides, Settings
from iterdec.core.steps import TAB, Example, Tokens, Unit, is_tag
from iterdec.core.task import DISCOVERED, Task
from iterdec.tasks.files import FileTask

MOST_EXAMPLES = 50_000
NEW_SHARE = 1 / 3
"""Words cannot work where more than this share of them are neither copied nor in another row."""


def tokens_for(task: Task, settings: Settings) -> Overrides:
    """Where words cannot work for a file that was read by words, the settings to read it by."""
    if not isinstance(task, FileTask):
        return {}
    spacing, reason = task.spacing, "too few whole words come again"
    source, answer = choose_units(task.pairs) if task.pairs else ("words", "words")
    if settings.scheme == DISCOVERED and all(len(one.answer) <= 1 for one in task.pairs):
        answer = source = "characters" if "characters" in (source, answer) else "words"
    if spacing.matters and settings.target_tokens != "words" and "target" not in spacing.listed:
        source = answer = "characters"  # The source too, so that its text can be copied.
        reason = "words would lose the line ends or spaces of the targets"
    source = "words" if "source" in spacing.listed else source
    answer = settings.target_tokens or ("words" if "target" in spacing.listed else answer)
    if answer == "words" and not settings.target_tokens:
        spacing.note_loss(task.name)
    if source == answer == "words":
        return task.columns
    note(
        f"chose to split sources into {source} and answers into {answer}, since {reason}; "
        "to choose, pass --tokens and --target-tokens"
    )
    sides = {"tokens": source} | ({"target_tokens": answer} if answer != source else {})
    return {**task.columns, **sides}


def choose_units(examples: Sequence[Example]) -> tuple[Unit, Unit]:
    """For the sources and for the answers of pairs that were split into words."""
    pairs = _pairs(examples)
    made = [tuple(word for word in answer if word not in source) for source, answer in pairs]
    unread = [tuple(word for word in source if word not in answer) for source, answer in pairs]
    sources, answers = [source for source, _ in pairs], [answer for _, answer in pairs]
    can_split = any(len(word) > 1 for answer in answers for word in answer)
    cannot_write = can_split and _new_share(made, answers) > NEW_SHARE
    # Words that are never seen again do no harm if the answer only copies and adds fixed words.
    cannot_read = len(set(map(frozenset, made))) > 1 and _new_share(unread, sources) > NEW_SHARE
    if cannot_write:
        return "characters" if cannot_read or _share_letters(pairs) else "words", "characters"
    if not cannot_read:
        return "words", "words"
    copies_words = sum(map(len, made)) < (1 - NEW_SHARE) * sum(map(len, answers))
    return "characters", "characters" if copies_words else "words"


def has_new_words(examples: Sequence[Example]) -> bool:
    """Whether much of a source is usually in no other, as with names."""
    sources = [source for source, _ in _pairs(examples)]
    return _new_share(sources, sources) > NEW_SHARE


def _pairs(examples: Sequence[Example]) -> list[tuple[Tokens, Tokens]]:
    """One answer for each different source, without the source's tags."""
    pairs = list({one.source: one.answer for one in examples}.items())
    if len(pairs) > MOST_EXAMPLES:
        pairs = Random("tokens").sample(pairs, MOST_EXAMPLES)
    return [
        (tuple(word for word in source if word != TAB and not is_tag(word)), answer)
        for source, answer in pairs
    ]


def _new_share(parts: Sequence[Tokens], wholes: Sequence[Tokens]) -> float:
    """The words of `parts` that are in only one of `wholes`, as a share of all words of those."""
    rows = Counter(word for whole in wholes for word in set(whole))
    new = sum(rows[word] == 1 for part in parts for word in part)
    return new / max(sum(map(len, wholes)), 1)


def _share_letters(pairs: Sequence[tuple[Tokens, Tokens]]) -> bool:
    """Whether most characters of the answers could be copied from their sources."""
    texts = [["".join(side).lower() for side in pair] for pair in pairs]
    shared = sum((Counter(source) & Counter(answer)).total() for source, answer in texts)
    return 2 * shared > sum(len(answer) for _, answer in texts)
