"""How CFQ's phrases break into parts. It makes gold steps; prediction never asks.

Rules match a phrase's shape, which has a letter for each word:

    M entity   j adjective   v verb   r role   n type   k role or type   x role or verb
    _ the rest of an entry of several words, and the letters of `_LETTERS`
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from iterdec.tasks.cfq.groups import BEGIN, FINISH
from iterdec.tasks.cfq.lexicon import ADJECTIVES, ROLES, TYPES, VERBS, phrase_at

QUESTION, NOUN, PREDICATES, GAPS = "?", "=", ":", "that"
"""Parts that break up further. A gap is a clause whose object is the part's subject."""
ATTRIBUTES = "is"
FORWARD, BACKWARD, ROLE_OF, WHOSE = ARROWS = ">", "<", "of>", "of<"
"""Parts whose words are translated: adjectives and a type; or verbs or roles, read either way."""

SAME, FRESH = "the phrase's own subject", "a new variable"
Who = str | range
"""`SAME`, `FRESH`, or the positions of a list of entities."""

_LETTERS = {
    **{"did": "d", "was": "z", "were": "z", "by": "b", "of": "o", "that": "t", "whose": "w"},
    **{"a": "a", "and": "&", "'": "'", "s": "s", BEGIN: "{", FINISH: "}"},
    **dict.fromkeys(ADJECTIVES, "j"),
    **dict.fromkeys(VERBS, "v"),
    **dict.fromkeys(TYPES, "n"),
    **{role: "k" if role in TYPES else "x" if role in VERBS else "r" for role in ROLES},
}


def _list_of(item: str) -> str:
    return f"{item}(?:&{item})*"


_ROLES = _list_of("[rkx]_*")
_ENTITIES = re.compile(r"\{M+\}|M")
_VERBS = re.compile(_list_of("z?[vx]_*b?"))
_TYPED = re.compile(f"a(j*[nk]_*)(?:t(.+)|w(j*)({_ROLES})(.+)|([v_&]+b.+))?")
_RELATED = (
    re.compile(f"a(?P<adjectives>j*)(?P<roles>{_ROLES})o(?P<owner>.+)"),
    re.compile(f"(?P<owner>.+)'s(?P<adjectives>j*)(?P<roles>{_ROLES})"),
)


class Part(NamedTuple):
    subject: Who
    kind: str
    words: range
    object: Who | None = None


Parts = tuple[Part, ...]


def is_entity(word: str) -> bool:
    return word[:1] == "M" and word[1:].isdecimal()


def shape_of(words: Sequence[str]) -> str:
    shape = ""
    while (start := len(shape)) < len(words):
        phrase, end = phrase_at(words, start)
        letter = _LETTERS.get(phrase) or ("M" if is_entity(phrase) else "!")
        shape += letter.ljust(end - start, "_")
    return shape


@lru_cache(maxsize=2**16)
def readings(kind: str, shape: str) -> tuple[Parts, ...]:
    """Each way to break up a phrase, such that its parts can be read in their turn."""

    def readable(part: Part) -> bool:
        words = shape[part.words.start : part.words.stop]
        return part.kind not in _RULES or bool(words and readings(part.kind, words))

    return tuple(parts for parts in _RULES[kind](shape) if all(map(readable, parts)))


def _question(shape: str) -> Iterator[Parts]:
    """Without its first word. A lone "a" stands for "what"."""
    for cut in range(1, len(shape)):
        who, about = (FRESH, ()) if shape[:cut] == "a" else _named(shape, range(cut))
        back = range(cut + (shape[cut] in "dz"), len(shape))
        yield *about, Part(who, PREDICATES, range(cut, len(shape)))
        if back.start > cut:
            yield *about, Part(who, GAPS, back)
        other, more = _named(shape, back)
        if about or more:  # Two names for one thing.
            yield tuple(part._replace(subject=who if more else other) for part in about + more)


def _noun(shape: str) -> Iterator[Parts]:
    if found := _TYPED.fullmatch(shape):
        own, clause, adjectives, roles, predicates, passive = (
            range(*found.span(group)) for group in range(1, 7)
        )
        typed = Part(SAME, ATTRIBUTES, own)
        if clause:
            yield from ((typed, Part(SAME, kind, clause)) for kind in (PREDICATES, GAPS))
        elif passive:
            yield typed, Part(SAME, PREDICATES, passive)
        elif roles:
            about = (Part(FRESH, ATTRIBUTES, adjectives),) * bool(adjectives)
            owns = Part(SAME, WHOSE, roles, FRESH)
            yield typed, owns, *about, Part(FRESH, PREDICATES, predicates)
        else:
            yield (typed,)
    for pattern in _RELATED:
        if found := pattern.fullmatch(shape):
            adjectives, roles, owner = (
                range(*found.span(name)) for name in ("adjectives", "roles", "owner")
            )
            who, more = _named(shape, owner)
            about = (Part(SAME, ATTRIBUTES, adjectives),) * bool(adjectives)
            yield *about, Part(SAME, ROLE_OF, roles, who), *more


def _predicates(shape: str) -> Iterator[Parts]:
    if verbs := _VERBS.match(shape):
        for end, rest in _endings(PREDICATES, shape, verbs.end()):
            who, about = _named(shape, range(verbs.end(), end))
            yield Part(SAME, FORWARD, range(verbs.end()), who), *rest, *about


def _gaps(shape: str) -> Iterator[Parts]:
    for start in range(1, len(shape)):
        if shape[start] in "zvx":
            who, about = _named(shape, range(start))
            for end, rest in _endings(GAPS, shape, start):
                if _VERBS.fullmatch(shape, start, end):
                    yield Part(SAME, BACKWARD, range(start, end), who), *rest, *about


def _named(shape: str, words: range) -> tuple[Who, Parts]:
    """What stands for a noun phrase, and the part that describes it, unless it is entities."""
    if _ENTITIES.fullmatch(shape, words.start, words.stop):
        return words, ()
    return FRESH, (Part(FRESH, NOUN, words),)


def _endings(kind: str, shape: str, start: int) -> Iterator[tuple[int, Parts]]:
    """Each place where the first of a list can end, with the part for the rest of the list."""
    for at in range(start, len(shape)):
        if shape[at] == "&":
            yield at, (Part(SAME, kind, range(at + 1, len(shape))),)
    yield len(shape), ()


_RULES = {QUESTION: _question, NOUN: _noun, PREDICATES: _predicates, GAPS: _gaps}
