"""How far the pairs bear a grammar out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from iterdec.discovery.grammar import Grammar
from iterdec.discovery.reading import Pair


@dataclass(frozen=True)
class Evidence:
    """Shares of the pairs."""

    right: float
    wrong: float
    stuck: float
    """No rule applies to what is left of the source."""
    nested: float
    """The source takes several steps."""
    confirmed: float
    """It takes several steps, and comes out right by what was learned from other pairs."""
    chance: float

    @classmethod
    def of(cls, grammar: Grammar, pairs: Sequence[Pair]) -> Self:
        right = wrong = stuck = nested = confirmed = 0.0
        share = 1 / len(pairs)
        for pair in pairs:
            parse, answer = grammar.parse(pair.shape), grammar.answer(pair)
            several = parse.complete and len(parse.nodes) > 1
            stuck += share * (not parse.complete)
            nested += share * several
            if answer == pair.example.answer:
                right += share
                confirmed += share * (several and grammar.answer(pair, held_out=True) is not None)
            elif answer is not None:
                wrong += share
        return cls(right, wrong, stuck, nested, confirmed, chance(pairs))

    @property
    def unknown(self) -> float:
        """The source parses, but needs an entry that a table lacks."""
        return 1 - self.right - self.wrong - self.stuck

    @property
    def consistent(self) -> bool:
        """Whether the wrong answers are few enough to be the file's mistakes and not the rules'."""
        return self.wrong <= 0.2 * (1 - self.chance) * (self.right + self.wrong)

    @property
    def convincing(self) -> bool:
        """Whether steps are likely to train a better model than the answers alone."""
        return self.consistent and self.right >= 0.5 and self.confirmed >= 0.1


def chance(pairs: Sequence[Pair]) -> float:
    """How often two pairs have the same answer."""
    counts = Counter(pair.example.answer for pair in pairs)
    return sum(count * count for count in counts.values()) / len(pairs) ** 2
