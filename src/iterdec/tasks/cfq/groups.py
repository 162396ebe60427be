"""A reversible short form of a query, which spares a model its sorting and its repetition.

    count M1 M2 [ film.film.edited_by film.film.written_by ] ?x0 . ?x0 [ a ] film.actor .

A group stands for every clause with one of its subjects, predicates and objects. Groups may come
in any order. A filter has `!=` as its predicate, and the header is cut to one word.
Braces, which may stand around a list, mean nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import MAX_TOKENS, Tokens, join, spell
from iterdec.tasks.cfq.language import lines

OPEN, CLOSE, STOP, DIFFERS = "[", "]", ".", "!="
BEGIN, FINISH = BRACES = "{", "}"
COUNT, LIST = "count", "DISTINCT"
HEADERS = {
    COUNT: ("SELECT", "count", "(", "*", ")", "WHERE", "{"),
    LIST: ("SELECT", "DISTINCT", "?x0", "WHERE", "{"),
}


class Group(NamedTuple):
    subjects: Tokens
    predicates: Tokens
    objects: Tokens

    def tokens(self) -> Tokens:
        return (*self.subjects, OPEN, *self.predicates, CLOSE, *self.objects, STOP)


def header_of(query: Tokens) -> str:
    for word, header in HEADERS.items():
        if query[: len(header)] == header:
            return word
    raise InputError(f"a query starts with {' or '.join(map(spell, HEADERS.values()))}")


def clauses_of(query: Tokens) -> Iterator[Group]:
    """Each clause, as a group of its own."""
    for line in lines(query)[1:-1]:
        match line[:-1] if line[-1] == STOP else line:
            case ("FILTER", "(", subject, predicate, object_, ")") | (subject, predicate, object_):
                yield Group((subject,), (predicate,), (object_,))
            case _:
                raise InputError(f"not a triple or a filter: {quoted(spell(line))}")


def groups_of(query: Tokens) -> list[Group]:
    """The clauses, merged by their objects, then their predicates, then their subjects."""
    groups = list(clauses_of(query))
    for field in reversed(Group._fields):
        merged: dict[Group, list[str]] = defaultdict(list)
        for group in groups:
            merged[group._replace(**{field: ()})] += getattr(group, field)
        groups = [rest._replace(**{field: tuple(words)}) for rest, words in merged.items()]
    return groups


def restore(short: Tokens) -> Tokens:
    """The official form of a query. What is not in the short form is left as it is."""
    try:
        header = HEADERS[short[0]]
        groups = list(_read_groups(tuple(word for word in short[1:] if word not in BRACES)))
    except (LookupError, ValueError):
        return short
    if sum(prod(map(len, group)) for group in groups) > MAX_TOKENS:  # A runaway output.
        return short
    clauses = [  # Some official queries repeat a clause, so repeats are kept.
        ("FILTER", "(", *triple, ")") if triple[1] == DIFFERS else triple
        for group in groups
        for triple in product(*group)
    ]
    return (*header, *join(sorted(clauses), (STOP,)), "}")


def _read_groups(tokens: Tokens) -> Iterator[Group]:
    start = 0
    while start < len(tokens):
        end = tokens.index(STOP, start)
        left = tokens.index(OPEN, start, end)
        right = tokens.index(CLOSE, left, end)
        group = Group(tokens[start:left], tokens[left + 1 : right], tokens[right + 1 : end])
        if not all(group):
            raise ValueError
        yield group
        start = end + 1
