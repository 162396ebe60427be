"""CFQ's questions and queries as tokens, and the lines of a query."""

import string
from itertools import pairwise

from iterdec.core.errors import InputError
from iterdec.core.steps import Tokens, tokenise

_SPACED_PUNCTUATION = str.maketrans({mark: f" {mark} " for mark in string.punctuation})


def question_tokens(published: str) -> Tokens:
    return tokenise(published.translate(_SPACED_PUNCTUATION))


def query_tokens(published: str) -> Tokens:
    words = tokenise(published.replace("count(*)", "count ( * )"))
    return tuple([_shortened(word) if word.startswith("ns:") else word for word in words])


def check(query: Tokens) -> None:
    if query.count("{") != 1 or query.count("}") != 1 or query[-1] != "}":
        raise InputError(
            "not a whole query; write it as 'SELECT … { clause . clause }', "
            "with spaces around the braces"
        )


def lines(query: Tokens) -> list[Tokens]:
    """The header, each clause and the closing brace.

    A dot stays with the clause before it, as published, so the lines need only be joined.
    """
    check(query)
    ends = {at for at, token in enumerate(query, start=1) if token in ("{", ".")}
    cuts = sorted({0, *ends, len(query) - 1, len(query)})
    return [query[start:end] for start, end in pairwise(cuts)]


def _shortened(name: str) -> str:
    return "m_" + name.removeprefix("ns:m.") if name.startswith("ns:m.") else name[len("ns:") :]
