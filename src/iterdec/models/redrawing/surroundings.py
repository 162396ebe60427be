"""Redrawing for steps that rewrite one part of a state, wherever that part lies."""

from collections import Counter
from itertools import groupby
from random import Random

from iterdec.core.kinds import PLACES
from iterdec.core.vocabulary import STOP
from iterdec.models.batching import EncodedStep, StepTable, first_free
from iterdec.models.redrawing.words import copied_tail


class Surroundings:
    """What a step only copies is cut short before its part, or else another step's after it.

    A model that has seen a part in one place only takes that place for a condition of the step.
    One side is always left as it was, so that no step is made up whole.
    """

    def __init__(self, table: StepTable) -> None:
        self._vocabulary = len(table.vocabulary)
        sizes = ((step, copied_tail(step)) for step in table if step.output[-1] == STOP)
        self._tails = [step.input[-size:] for step, size in sizes if size]

    def __call__(self, step: EncodedStep, rng: Random) -> EncodedStep:
        if step.output[-1] != STOP:
            return step
        size = copied_tail(step)
        if not size or rng.random() < 0.5:
            return _cut(step, len(step.input) - size, rng)
        head, tail = step.input[:-size], self._new_tail(step, rng)
        places = range(len(head), len(head) + len(tail))
        origins = [*step.origins[: -size - 1], *places, step.origins[-1]]
        return EncodedStep([*head, *tail], [*step.output[: -size - 1], *tail, STOP], origins)

    def _new_tail(self, step: EncodedStep, rng: Random) -> list[int]:
        """Each step numbers its own unseen words, so the tail's are moved past this one's."""
        known = self._vocabulary
        shift = first_free(step, known) - known
        return [id_ + shift * (id_ % PLACES >= known) for id_ in rng.choice(self._tails)]


def _cut(step: EncodedStep, end: int, rng: Random) -> EncodedStep:
    """Without a random stretch of each span before `end` that is copied just once."""
    uses = Counter(step.origins)
    shifts = {old: new - old for new, old in enumerate(step.origins) if uses[old] == 1}
    dropped: set[int] = set()
    for shift, places in groupby(range(end), shifts.get):
        if shift is not None and len(span := [*places]) > 2:
            dropped.update(range(*sorted(rng.choices(span, k=2))))
    kept = [old for old in range(len(step.input)) if old not in dropped]
    moved = {old: new for new, old in enumerate(kept)}
    output = [id_ for id_, old in zip(step.output, step.origins, strict=True) if old not in dropped]
    origins = [moved.get(old, old) for old in step.origins if old not in dropped]
    return EncodedStep([step.input[old] for old in kept], output, origins)
