"""Whether a change to a grammar is for the better.

A change is judged on many pairs at once, because with few possible answers a wrong step often
leads to the right one.
"""

from collections.abc import Sequence
from typing import TypeVar

from iterdec.discovery.evidence import chance
from iterdec.discovery.grammar import Grammar
from iterdec.discovery.reading import Pair, common_answers

T = TypeVar("T")

TRIAL_PAIRS = 200
MARGIN = 2
"""What a change must gain, counted in pairs."""


class Judge:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.answers = common_answers([pair.example for pair in pairs])
        self._chance = min(chance(pairs), 0.9)
        # With this, guessing earns less than not answering.
        self._penalty = self._chance / (1 - self._chance) + 0.1

    def score(self, grammar: Grammar, pair: Pair) -> float:
        """1 for the right answer, 0 for none, and less for a wrong one."""
        answer = grammar.answer(pair, held_out=True)
        return 0 if answer is None else 1 if answer == pair.example.answer else -self._penalty

    def gain(self, grammar: Grammar, trial: Grammar, pairs: Sequence[Pair]) -> float:
        """Only right answers gain. A true change spoils next to nothing, so losses count double."""
        gain = 0.0
        for pair in pairs:
            before, after = self.score(grammar, pair), self.score(trial, pair)
            if after == 1 or after < before:
                gain += (after - before) * (1 if after > before else 2)
        return gain

    def unreliable(self, grammar: Grammar, pairs: Sequence[Pair]) -> bool:
        """Whether more answers are wrong than mistakes in the file would account for."""
        scores = [self.score(grammar, pair) for pair in pairs]
        wrong = sum(score < 0 for score in scores)
        return wrong > MARGIN + 0.15 * (1 - self._chance) * (wrong + scores.count(1))


def spread(items: Sequence[T], count: int = TRIAL_PAIRS) -> Sequence[T]:
    """At most `count` items, evenly spaced."""
    return items[:: len(items) // count + 1]


def users_of(rule: str, grammar: Grammar, pairs: Sequence[Pair]) -> list[Pair]:
    parses = ((pair, grammar.parse(pair.shape)) for pair in pairs)
    return [pair for pair, parse in parses if any(node.rule == rule for node in parse.nodes)]
