"""The first steps of `parse`, which put each list of entities in braces.

Training has lists of three or more only at a question's start. Each of these steps also occurs
elsewhere, and a list in braces can be copied without a guess at where it ends.
"""

from collections.abc import Iterator

from iterdec.core.steps import Output, Tokens, record_each
from iterdec.tasks.cfq.grammar import is_entity
from iterdec.tasks.cfq.groups import BEGIN, FINISH


def bracing(question: Tokens) -> Iterator[Output]:
    while output := next(record_each(_moves, question), None):
        yield output
        question = output.tokens


def _moves(words: list[str]) -> Iterator[list[str]]:
    if "," in words:
        at = words.index(",")
        before, after = words[:at], words[at + 1 :]
        yield [*before, *after] if after[:1] == ["and"] else [*before, "and", *after]
    for at in range(len(words) - 2):
        word, link, entity = words[at : at + 3]
        if link == "and" and is_entity(entity):
            if word == FINISH:
                yield [*words[:at], entity, word, *words[at + 3 :]]
            elif is_entity(word):
                yield [*words[:at], BEGIN, word, FINISH, *words[at + 1 :]]
