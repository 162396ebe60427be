"""Redrawing for steps that rewrite one part of a state, wherever that part lies."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, takewhile
from random import Random

from iterdec.core.kinds import PLACES
from iterdec.core.vocabulary import STOP
from iterdec.models.batching import EncodedStep, StepTable, first_free

LOOKAHEAD = 2
"""The tokens after a step's part that may decide whether it is the first to rewrite."""


class Surroundings:
    """What a step only copies is cut short before its part, or else another step's after it.

    A model that has seen a part in one place only takes that place for a condition of the step.
    One side is always left as it was, so that no step is made up whole.

    Steps `from_left` take the first part that they can. A cut could make an earlier one, so only
    their tails change, and any text will do for those. A real tail gives its end away by what it
    holds, and a model that relies on that stops copying too early in a long state.
    """

    def __init__(self, table: StepTable, from_left: bool = False) -> None:
        self._table, self._from_left = table, from_left

    def __call__(self, step: EncodedStep, rng: Random) -> EncodedStep:
        if step.output[-1] != STOP:
            return step
        size = _copied_tail(step) - LOOKAHEAD * self._from_left
        if not self._from_left and (not size or rng.random() < 0.5):
            return _cut(step, len(step.input) - size, rng)
        if size < 1:
            return step
        # Each step numbers its own unseen words, so the tail's are moved past this one's.
        known = len(self._table.vocabulary)
        shift = first_free(step, known) - known
        tail = [id_ + shift * (id_ % PLACES >= known) for id_ in self._other_tail(size, rng)]
        head = step.input[:-size]
        places = range(len(head), len(head) + len(tail))
        origins = [*step.origins[: -size - 1], *places, step.origins[-1]]
        return EncodedStep([*head, *tail], [*step.output[: -size - 1], *tail, STOP], origins)

    def _other_tail(self, size: int, rng: Random) -> Sequence[int]:
        if not self._from_left:
            return rng.choice(self._tails)
        start = rng.randrange(len(self._table.all_inputs) - size)
        return self._table.all_inputs[start : start + size]

    @cached_property
    def _tails(self) -> list[Sequence[int]]:
        sizes = ((step, _copied_tail(step)) for step in self._table if step.output[-1] == STOP)
        return [step.input[-size:] for step, size in sizes if size]


def _copied_tail(step: EncodedStep) -> int:
    """How many of the input's last tokens are copied to the output's end, and nowhere else."""
    uses = Counter(step.origins)
    backwards = zip(step.origins[-2::-1], range(len(step.input))[::-1], strict=False)
    return sum(1 for _ in takewhile(lambda at: at[0] == at[1] and uses[at[0]] == 1, backwards))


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
