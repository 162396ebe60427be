"""What the search makes as short as it can: the rules, and the answers given the rules, in bits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb, log2

from iterdec.core.steps import Tokens
from iterdec.discovery.grammar import Function, Grammar, Table
from iterdec.discovery.reading import Pair, common_answers
from iterdec.discovery.templates import Template

SYMBOL = 4
"""The bits for a token of a rule, a piece of a template or a level."""


class Objective:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.answers = common_answers([pair.example for pair in pairs])
        self._counts, self._total = Counter(pair.example.answer for pair in pairs), len(pairs)
        self._bits = {answer: self.spelt([answer]) for answer in self._counts}

    def length(self, grammar: Grammar, pairs: Iterable[Pair]) -> float:
        """An answer is spelt out if the rules give none, or a wrong one."""
        levels = Counter(grammar.levels.values())
        bits = SYMBOL * sum(map(len, grammar.rules)) + sum(
            SYMBOL + level.from_right + count * log2(levels.total() / count)
            for level, count in levels.items()
        )
        spelt, given, wrong = 0.0, 0, 0
        for pair in pairs:
            answer = grammar.answer(pair)
            given += answer is not None
            if answer != pair.example.answer:
                spelt += self._bits[pair.example.answer]
                wrong += answer is not None
        return bits + sum(map(self.of, grammar.rules.values())) + spelt + marking(wrong, given)

    def of(self, function: Function) -> float:
        """An entry costs its value and a bit to say that it is there, so it pays if reused."""
        if isinstance(function, Table):
            entries = (one for key, one in function.entries.items() if key not in function.guessed)
            return sum(1 + self._bits.get(one, log2(self._total)) for one in entries)
        return SYMBOL * (len(function.pieces) if isinstance(function, Template) else 1)

    def spelt(self, values: Iterable[Tokens]) -> float:
        """The bits for any one of these values, by how common it is as an answer."""
        return log2(self._total / sum(self._counts.get(value, 1) for value in values))


def marking(wrong: int, given: int) -> float:
    """The bits to say which answers are wrong, which is their cost at the share that fits best."""
    return log2(comb(given, wrong))
