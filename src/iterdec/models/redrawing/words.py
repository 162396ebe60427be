"""Redrawing that takes tokens whole, whatever they are."""

from collections import Counter
from itertools import takewhile
from random import Random

from iterdec.core.kinds import PLACES
from iterdec.core.vocabulary import STOP
from iterdec.models.batching import EncodedStep, StepTable, hide

LOOKAHEAD = 2
"""The tokens after a step's part that may decide whether it is the part to rewrite."""


def copied_tail(step: EncodedStep) -> int:
    """How many of the input's last tokens are copied to the output's end, and nowhere else."""
    uses = Counter(step.origins)
    backwards = zip(step.origins[-2::-1], range(len(step.input))[::-1], strict=False)
    return sum(1 for _ in takewhile(lambda at: at[0] == at[1] and uses[at[0]] == 1, backwards))


class Tails:
    """For steps that go from left to right: other text replaces what they leave for later.

    A short state gives its end away by what it holds, and a model that relies on that stops
    copying too early in a long one.
    """

    def __init__(self, table: StepTable) -> None:
        self._text = table.all_inputs

    def __call__(self, step: EncodedStep, rng: Random) -> EncodedStep:
        size = copied_tail(step) - LOOKAHEAD
        if size < 1 or step.output[-1] != STOP:
            return step
        start = rng.randrange(len(self._text) - size)
        tail = self._text[start : start + size]
        output = [*step.output[: -size - 1], *tail, STOP]
        return EncodedStep([*step.input[:-size], *tail], output, step.origins)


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
