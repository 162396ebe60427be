"""Reversible changes of format, by which a model can point at a position and need not count.

    A x0 cat x1 ate x2 the x3 cake x4 . x5
    cat x1 ; eat x2 agent x1 theme x4 ; * cake x4 ;

Each word of a sentence is followed by its position. In a logical form, the clauses about one word
make an entry, and the entries may come in any order.
"""

import re
from itertools import groupby
from typing import NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import Example, Tokens, join, spell

DEFINITE, STOP, MODIFIER = "*", ";", "nmod."
_POSITION = re.compile(r"x[0-9]{1,4}")
_CLAUSE = re.compile(r"(\* )?(\S+)(?: \. (\S+(?: \. \S+)?))? \( x _ ([0-9]{1,4})(?: , (.+))? \)")


class Entry(NamedTuple):
    """A noun, with no roles; or a word with its roles, each of which has a position or a name."""

    word: str
    position: int
    roles: tuple[tuple[str, str], ...] = ()
    definite: bool = False

    def tokens(self) -> Tokens:
        mark = (DEFINITE,) * self.definite
        return (*mark, self.word, label(self.position), *join(self.roles, ()), STOP)


def label(position: int) -> str:
    return f"x{position}"


def is_label(word: str) -> bool:
    return _POSITION.fullmatch(word) is not None


def numbered(sentence: Tokens) -> Tokens:
    return tuple(token for at, word in enumerate(sentence) for token in (word, label(at)))


def entries_of(form: Tokens) -> list[Entry]:
    """Empty for what is not a sentence's logical form, such as the meaning of a single word."""
    clauses = [_CLAUSE.fullmatch(text) for text in re.split(" AND | ; ", spell(form))]
    if not all(clauses):
        return []
    entries: list[Entry] = []
    parts = (clause.groups("") for clause in clauses if clause)
    for (definite, word, position, has_roles), group in groupby(
        parts, lambda part: (part[0], part[1], part[3], bool(part[2]))
    ):
        roles = tuple(
            (role.replace(" ", ""), filler.replace("x _ ", "x")) for _, _, role, _, filler in group
        )
        entries.append(Entry(word, int(position), roles * has_roles, bool(definite)))
    return entries


def check(example: Example) -> None:
    entries, length = entries_of(example.answer), len(example.source)
    if length > 1 and not entries:
        raise InputError(
            f"{quoted(spell(example.answer))} is no logical form; "
            "write it like 'cat ( x _ 1 ) AND eat . agent ( x _ 2 , x _ 1 )'"
        )
    for token in (token for entry in entries for token in entry.tokens()):
        if is_label(token) and int(token[1:]) >= length:
            raise InputError(f"position {token[1:]} is past the sentence's end; count from 0")


def restore(short: Tokens) -> Tokens:
    """The official logical form. What is not a list of entries is left as it is."""
    entries, start = [], 0
    for end in (at for at, token in enumerate(short) if token == STOP):
        definite = short[start] == DEFINITE
        tokens, start = short[start + definite : end], end + 1
        if not tokens or len(tokens) % 2 or not is_label(tokens[1]):
            return short
        roles = tuple(zip(tokens[2::2], tokens[3::2], strict=True))
        entries.append(Entry(tokens[0], int(tokens[1][1:]), roles, definite))
    if start < len(short):
        return short
    entries.sort(key=lambda entry: (entry.position, bool(entry.roles)))
    opening = [(DEFINITE, *one, STOP) for e in entries if e.definite for one in _clauses(e)]
    body = [one for entry in entries if not entry.definite for one in _clauses(entry)]
    return join(opening, ()) + join(body, ("AND",))


def _clauses(entry: Entry) -> list[Tokens]:
    variable = _term(label(entry.position))
    return [
        (entry.word, ".", *role.replace(".", " . ").split(), "(", *variable, ",", *_term(one), ")")
        for role, one in entry.roles
    ] or [(entry.word, "(", *variable, ")")]


def _term(filler: str) -> Tokens:
    return ("x", "_", filler[1:]) if is_label(filler) else (filler,)
