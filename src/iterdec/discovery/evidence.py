"""How far the pairs bear a grammar out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from iterdec.discovery.grammar import Grammar
from iterdec.discovery.objective import Objective
from iterdec.discovery.reading import Pair


@dataclass(frozen=True)
class Evidence:
    saved: float
    """The share of the answers' bits that the rules save, net of their own."""
    right: float
    """A share of the pairs, like the next two."""
    unknown: float
    """The source parses, but needs an entry that a table lacks."""
    confirmed: float
    """It takes several steps, and comes out right by what other pairs show too."""

    @classmethod
    def of(cls, grammar: Grammar, pairs: Sequence[Pair]) -> Self:
        length = Objective(pairs).length
        right = {pair: dict(grammar.lookups(pair)) for pair in pairs if grammar.explains(pair)}
        uses = Counter(entry for lookups in right.values() for entry in lookups)
        confirmed = sum(
            len(grammar.parse(pair.shape).nodes) > 1
            and all(uses[rule, key] > 1 or key in one.guessed for (rule, key), one in own.items())
            for pair, own in right.items()
        )
        parsed = (pair for pair in pairs if grammar.parse(pair.shape).complete)
        unknown = sum(grammar.answer(pair) is None for pair in parsed)
        saved = 1 - length(grammar, pairs) / max(length(Grammar({}, {}), pairs), 1)
        return cls(saved, *(count / len(pairs) for count in (len(right), unknown, confirmed)))

    @property
    def convincing(self) -> bool:
        """Whether steps are likely to train a better model than the answers alone."""
        return self.saved > 0 and self.right >= 0.5 and self.confirmed >= 0.1
