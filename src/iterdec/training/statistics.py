"""Counts of the training examples and their steps, taken as they are encoded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from iterdec.core.steps import Example, Step, Tokens
from iterdec.training.coverage import kind_of

MOST_KINDS = 100_000


@dataclass
class Statistics:
    source_lengths: Counter[int] = field(default_factory=Counter)
    answer_lengths: Counter[int] = field(default_factory=Counter)
    step_counts: Counter[int] = field(default_factory=Counter)
    sample: Sequence[Step] = ()
    conflicts: dict[Tokens, Tokens] = field(default_factory=dict)
    """Step inputs that have more than one output, each with a later one."""
    kinds: Counter[Tokens] = field(default_factory=Counter)
    """Of the steps of examples that take several, up to `MOST_KINDS` steps."""
    _outputs: dict[int, int] = field(default_factory=dict)  # Hashes, to spare memory.
    _kinds_counted: int = 0

    def count(self, example: Example, steps: Sequence[Step]) -> None:
        self.source_lengths[len(example.source)] += 1
        self.answer_lengths[len(example.answer)] += 1
        self.step_counts[len(steps)] += 1
        if not self.sample or abs(len(steps) - 3) < abs(len(self.sample) - 3):
            self.sample = steps
        if len(steps) > 1 and self._kinds_counted < MOST_KINDS:
            self.kinds.update(map(kind_of, steps))
            self._kinds_counted += len(steps)
        for step in steps:
            if self._outputs.setdefault(hash(step.input), hash(step.output)) != hash(step.output):
                self.conflicts.setdefault(step.input, step.output)
