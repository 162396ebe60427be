"""The ways to split a user's pairs into tokens that could work, from one reading by words."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from random import Random
from statistics import fmean

from iterdec.core.settings import Overrides, Settings
from iterdec.core.steps import TAB, Example, Tokens, Unit
from iterdec.core.task import Task
from iterdec.tasks.files import FileTask
from iterdec.tasks.groups import group_sources

MOST_GROUPS = 50_000
PLAUSIBLE, LIKELY, CERTAIN = 2 / 3, 0.85, 0.98
"""Shares of new rows that words could serve: enough to try them, to prefer them to characters,
and to need nothing else."""
SHORT_TEXT = 32
"""Up to this many characters a source, characters are cheap enough to try beside any words."""
FEWER_LETTERS = 0.75
"""Decomposing is tried where it leaves at most this share of the different characters."""

Units = tuple[Unit, Unit]
"""For the sources and for the answers."""


def ways_to_split(task: Task, settings: Settings) -> list[Overrides]:
    """The settings to read a task by, the likeliest first."""
    if not isinstance(task, FileTask):
        return [{}]
    spacing = task.spacing
    found: list[Units] = choose_units(task.pairs) if task.pairs else [("words", "words")]
    if spacing.matters and settings.target_tokens != "words" and "target" not in spacing.listed:
        found = [("characters", "characters")]  # The source too, so that its text can be copied.
    listed: Unit | None = "words" if "target" in spacing.listed else None
    fitting: dict[Units, None] = dict.fromkeys(
        (
            "words" if "source" in spacing.listed else source,
            settings.target_tokens or listed or answer,
        )
        for source, answer in found
    )
    if next(iter(fitting))[1] == "words" and not settings.target_tokens:
        spacing.note_loss(task.name)
    return [
        {**task.settings, "tokens": source, "decompose": decompose}
        | ({"target_tokens": answer} if answer != source else {})
        for source, answer in fitting
        for decompose in _decomposing(task.pairs, (source, answer))
    ]


def choose_units(examples: Sequence[Example]) -> list[Units]:
    """Each group of rows is taken in turn as new, to see what the others' words could do for it."""
    groups = _groups(examples)
    rows = [one for group in groups for one in group]
    read, written = (_recurring(groups, attrgetter(side)) for side in ("source", "answer"))
    words = max(sum(len(one.source) for one in rows), 1)
    unread = [(word, one) for one in rows for word in one.source if word not in read]
    # Words that are never seen again do no harm if the answer only copies and adds fixed words.
    only_copies = len({frozenset(one.answer).difference(one.source) for one in rows}) == 1
    reads = 1 if only_copies else 1 - sum(word not in one.answer for word, one in unread) / words
    copies = fmean(set(one.answer) - written <= set(one.source) for one in rows)
    writes = fmean(written.issuperset(one.answer) for one in rows)
    has_parts = any(len(word) > 1 for one in rows for word in one.source) or any(
        not unicodedata.is_normalized("NFD", word) for word, _ in unread
    )
    chances: dict[Units, float] = {("words", "words"): min(reads, copies)}
    if min(reads, copies) >= CERTAIN:
        is_short = fmean(len(" ".join(one.source)) for one in rows) <= SHORT_TEXT
        chances["characters", "characters"] = LIKELY * (has_parts and is_short)
    else:
        chances["characters", "words"] = writes * has_parts
        chances["words", "characters"] = 1 if not has_parts else LIKELY * (not unread)
        chances["characters", "characters"] = LIKELY * has_parts * (writes < CERTAIN)
    ranked = sorted(chances, key=lambda units: (-chances[units], units[0] != units[1]))
    return [units for units in ranked if chances[units] >= PLAUSIBLE]


def _groups(examples: Sequence[Example]) -> list[list[Example]]:
    """With one answer for each different source, and without the source's tags."""
    answers, groups = {one.source: one.answer for one in examples}, group_sources(examples)
    if len(groups) > MOST_GROUPS:
        groups = Random("tokens").sample(groups, MOST_GROUPS)
    return [
        [Example(tuple(word for word in one if word[0] != TAB), answers[one]) for one in group]
        for group in groups
    ]


def _recurring(groups: list[list[Example]], side: Callable[[Example], Tokens]) -> set[str]:
    counts = Counter(word for group in groups for word in {w for one in group for w in side(one)})
    return {word for word, count in counts.items() if count > 1}


def _decomposing(examples: Sequence[Example], units: Units) -> Iterator[bool]:
    """A syllable block, or a letter with its accents, may be rare where its parts are common."""
    sides = [
        attrgetter(side)
        for side, unit in zip(("source", "answer"), units, strict=True)
        if unit != "words"
    ]
    whole = set("".join({word for one in examples for side in sides for word in side(one)}))
    parts = set(unicodedata.normalize("NFD", "".join(whole)))
    if whole and len(parts) <= FEWER_LETTERS * len(whole):
        yield True
    yield False
