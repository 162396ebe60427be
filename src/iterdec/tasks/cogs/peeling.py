"""The steps that take a sentence apart, made from its logical form.

A state is the finished entries, a bar, and what is left of the numbered sentence. Prepositional
phrases go first, from the right, and then clauses, from the left. So whatever the depth, a step
looks at a few neighbouring words.
"""

from collections.abc import Iterable, Iterator

from iterdec.steps import NOT_COPIED, Example, Output, Tokens
from iterdec.tasks.cogs.forms import MODIFIER, Entry, entries_of, is_label, label, numbered

BAR = "|"


def peel(example: Example) -> list[Output]:
    entries = entries_of(example.answer)
    return _outputs(example, list(_bites(entries, len(example.source))))


def all_at_once(example: Example) -> list[Output]:
    return _outputs(example, [(entries_of(example.answer), range(len(example.source)))])


Bite = tuple[list[Entry], range]
"""The entries that a step writes, and the positions that it removes."""


def _bites(entries: list[Entry], length: int) -> Iterator[Bite]:
    links = [one for one in entries if one.roles and one.roles[0][0].startswith(MODIFIER)]
    rest = [one for one in entries if one not in links]
    for link in sorted(links, key=lambda one: -one.position):
        end = _position(link.roles[0][1], length)
        yield (
            [link, *(one for one in rest if one.position == end)],
            range(link.position + 1, end + 1),
        )
        rest = [one for one in rest if one.position != end]
    # The word after such a verb is "that".
    ends = sorted({one.position + 2 for one in rest if "ccomp" in dict(one.roles)})
    for start, end in zip([0, *ends], [*ends, length], strict=True):
        yield [one for one in rest if start <= one.position < end], range(start, end)


def _position(filler: str, default: int) -> int:
    return int(filler[1:]) if is_label(filler) else default


def _outputs(example: Example, bites: list[Bite]) -> list[Output]:
    sentence = numbered(example.source)
    if not any(entries for entries, _ in bites):
        return [_with_origins(example.answer, dict.fromkeys(example.source[:1], 0))]
    outputs: list[Output] = []
    done: Tokens = ()
    left = list(range(len(sentence)))  # Places in the numbered sentence.
    for number, (entries, removed) in enumerate(bites):
        place = {old: new for new, old in enumerate(left, len(done) + bool(number))}
        origins = list(range(len(done)))
        for entry in sorted(entries, key=lambda one: one.position):
            written = _with_origins(entry.tokens(), _sources(entry, sentence, place))
            done, origins = done + written.tokens, [*origins, *written.origins]
        left = [old for old in left if old // 2 not in removed]
        if number == len(bites) - 1:
            return [*outputs, Output(done, tuple(origins))]
        origins += [NOT_COPIED, *(place[old] for old in left)]
        outputs.append(Output((*done, BAR, *(sentence[old] for old in left)), tuple(origins)))
    return outputs


def _sources(entry: Entry, sentence: Tokens, place: dict[int, int]) -> dict[str, int]:
    """Where an entry's words lie in the state. Of two equal names, the nearer is meant."""
    own = 2 * entry.position
    wanted = {label(entry.position), *(filler for _, filler in entry.roles)}
    nearest_last = sorted(place, key=lambda old: -abs(old - own))
    found = {sentence[old]: place[old] for old in nearest_last if sentence[old] in wanted}
    # A past tense that is spelt like its lemma is still translated, as all the others are.
    is_verb = entry.roles and not entry.roles[0][0].startswith(MODIFIER)
    if own in place and sentence[own] == entry.word and (not is_verb or sentence[own - 2] == "to"):
        found[entry.word] = place[own]
    return found


def _with_origins(tokens: Iterable[str], origins: dict[str, int]) -> Output:
    tokens = tuple(tokens)
    return Output(tokens, tuple(origins.get(token, NOT_COPIED) for token in tokens))
