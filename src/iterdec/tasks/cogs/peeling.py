"""The steps that take a sentence apart, made from its logical form.

A state is the finished entries, a bar, and what is left of the numbered sentence. Prepositional
phrases go first, then nouns, and then clauses, each from one end. So whatever the depth, a step
looks at a few neighbouring words.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iterdec.core.steps import NOT_COPIED, Example, Output, Tokens
from iterdec.tasks.cogs.forms import MODIFIER, Entry, check, entries_of, is_label, label, numbered

BAR, COMPLEMENT, ARTICLES = "|", "ccomp", ("a", "A", "the", "The")


class Bite(NamedTuple):
    """The entries that a step writes, and the words that it removes."""

    entries: Sequence[Entry]
    removed: range
    verb: int | None = None
    """Of a clause that another verb takes. Its position stays behind, after `COMPLEMENT`."""
    noun: int | None = None
    """Its position takes its article's place, so that a clause treats it like an unseen name."""


def peel(example: Example) -> list[Output]:
    return _outputs(example, list(_bites(example)))


def all_at_once(example: Example) -> list[Output]:
    return _outputs(example, [Bite(entries_of(example.answer), range(len(example.source)))])


def _bites(example: Example) -> Iterator[Bite]:
    entries, length = entries_of(example.answer), len(example.source)
    for head, noun, link in _links(entries, MODIFIER):
        taken = [link, *(one for one in entries if one.position == noun)]
        yield Bite(taken, range(head + 1, noun + 1))
        entries = [one for one in entries if one not in taken]
    after_article = {at for at, word in enumerate(example.source, 1) if word in ARTICLES}
    nouns = {one.position: one for one in entries if not one.roles}
    for at in sorted(after_article.intersection(nouns)):
        yield Bite([nouns[at]], range(at, at + 1), noun=at)
        entries.remove(nouns[at])
    for head, verb, _ in _links(entries, COMPLEMENT):
        yield Bite(
            [one for one in entries if one.position > head], range(head + 1, length - 1), verb
        )
        entries = [one for one in entries if one.position <= head]
    yield Bite(entries, range(length))


def _links(entries: list[Entry], kind: str) -> list[tuple[int, int, Entry]]:
    """From the right, each entry with such a role, after its own and its filler's position."""
    links = [
        (entry.position, int(filler[1:]), entry)
        for entry in entries
        for role, filler in entry.roles
        if is_label(filler) and role.startswith(kind)
    ]
    return sorted(links, reverse=True)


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
        if bite.noun is not None and (article := 2 * bite.noun - 2) in left:
            left[article], place[article] = label(bite.noun), place[2 * bite.noun + 1]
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
