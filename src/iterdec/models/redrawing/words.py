"""Redrawing that takes tokens whole, whatever they are."""

from random import Random

from iterdec.core.kinds import PLACES
from iterdec.models.batching import EncodedStep, StepTable, hide


class CopiedWords:
    """For one step: unseen words take the place of those that are always copied.

    Where such words are rare, `unknown_rate` does this already.
    """

    def __init__(self, table: StepTable) -> None:
        copied, others = set[int](), set[int]()
        for step in table:
            copied.update(step.input)
            others.update(set(step.input).symmetric_difference(step.output))
        copied = {id_ for id_ in copied - others if id_ < PLACES}  # Only those of no special kind.
        self._words = copied if copied.isdisjoint(table.rare_words().tolist()) else set()
        self._vocabulary = len(table.vocabulary)

    def __call__(self, step: EncodedStep, rng: Random) -> EncodedStep:
        if not (words := sorted(self._words.intersection(step.input))):
            return step
        share = rng.random() ** 2  # Mostly few, since the words may matter, as in sorting.
        return hide(step, {word for word in words if rng.random() < share}, self._vocabulary)
