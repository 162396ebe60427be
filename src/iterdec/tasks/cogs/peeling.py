"""The steps that take a sentence apart, made from its logical form.

A state is the finished entries, a bar, and what is left of the numbered sentence. Prepositional
phrases go first and then clauses, both from the right. So whatever the depth, a step looks at a
few neighbouring words.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iterdec.core.steps import NOT_COPIED, Example, Output, Tokens
from iterdec.tasks.cogs.forms import MODIFIER, Entry, check, entries_of, is_label, label, numbered

BAR, COMPLEMENT = "|", "ccomp"


class Bite(NamedTuple):
    """The entries that a step writes, and the words that it removes."""

    entries: Sequence[Entry]
    removed: range
    verb: int | None = None
    """Of a clause that another verb takes. Its position stays behind, after `COMPLEMENT`."""


def peel(example: Example) -> list[Output]:
    return _outputs(example, list(_bites(entries_of(example.answer), len(example.source))))


def all_at_once(example: Example) -> list[Output]:
    return _outputs(example, [Bite(entries_of(example.answer), range(len(example.source)))])


def _bites(entries: list[Entry], length: int) -> Iterator[Bite]:
    links = [
        (role != COMPLEMENT, entry.position, int(filler[1:]), entry)
        for entry in entries
        for role, filler in entry.roles
        if is_label(filler) and role.startswith((MODIFIER, COMPLEMENT))
    ]
    for modifies, head, dependent, link in sorted(links, reverse=True):
        if modifies:
            taken = [link, *(one for one in entries if one.position == dependent)]
            yield Bite(taken, range(head + 1, dependent + 1))
        else:
            taken = [one for one in entries if one.position > head]
            yield Bite(taken, range(head + 1, length - 1), dependent)
        entries = [one for one in entries if one not in taken]
    yield Bite(entries, range(length))


def _outputs(example: Example, bites: list[Bite]) -> list[Output]:
    check(example)
    if not any(bite.entries for bite in bites):
        return [_copying(example.answer, dict.fromkeys(example.source[:1], 0))]
    outputs: list[Output] = []
    done: Tokens = ()
    left = dict(enumerate(numbered(example.source)))  # By their place before the first step.
    for bite in bites:
        place = {old: new for new, old in enumerate(left, len(done) + bool(outputs))}
        origins = tuple(range(len(done)))
        for entry in sorted(bite.entries, key=lambda one: one.position):
            written = _copying(entry.tokens(), _sources(entry, left, place))
            done, origins = done + written.tokens, origins + written.origins
        if bite is bites[-1]:
            return [*outputs, Output(done, origins)]
        left = {old: token for old, token in left.items() if old // 2 not in bite.removed}
        if bite.verb is not None:
            mark = 2 * bite.removed.start
            place.pop(mark, None)
            left |= {mark: COMPLEMENT, 2 * bite.verb + 1: label(bite.verb)}
            left = dict(sorted(left.items()))
        origins += (NOT_COPIED, *(place.get(old, NOT_COPIED) for old in left))
        outputs.append(Output((*done, BAR, *left.values()), origins))
    return outputs


def _sources(entry: Entry, left: dict[int, str], place: dict[int, int]) -> dict[str, int]:
    """Where an entry's words lie in the state. Of two equal names, the nearer is meant."""
    own = 2 * entry.position
    wanted = {label(entry.position), *(filler for _, filler in entry.roles)}
    nearest_last = sorted(left, key=lambda old: -abs(old - own))
    found = {left[old]: place[old] for old in nearest_last if left[old] in wanted}
    # A past tense that is spelt like its lemma is still translated, as all the others are.
    is_verb = entry.roles and not entry.roles[0][0].startswith(MODIFIER)
    if left.get(own) == entry.word and (not is_verb or left.get(own - 2) == "to"):
        found[entry.word] = place[own]
    return found


def _copying(tokens: Tokens, origins: dict[str, int]) -> Output:
    return Output(tokens, tuple(origins.get(token, NOT_COPIED) for token in tokens))
