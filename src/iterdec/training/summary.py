"""What was understood of the training data, said before training so that a mistake shows early."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iterdec.core.errors import counted, quoted
from iterdec.core.notation import Notation
from iterdec.core.steps import Example, Step, Tokens
from iterdec.core.terminal import span
from iterdec.models.batching import StepTable
from iterdec.tasks.splits import Splits
from iterdec.training.coverage import kind_of

STEPS_SHOWN = 6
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


def summarise(
    splits: Splits, statistics: Statistics, table: StepTable, notation: Notation
) -> Iterator[str]:
    source, text = notation.spell_source, notation.spell_answer
    tests = "".join(f", {len(examples):,} in {name!r}" for name, examples in splits.tests.items())
    valid = "also used" if splits.validates_on_train else f"{len(splits.valid):,}"
    counts = f"{len(splits.train):,} to train on, {valid} to validate{tests}"
    yield f"  examples     {counts}"
    total = sum(steps * examples for steps, examples in statistics.step_counts.items())
    yield f"  steps        {total:,}, {span(statistics.step_counts)} an example"
    yield (
        f"  lengths      sources {span(statistics.source_lengths)}, "
        f"answers {span(statistics.answer_lengths)}"
    )
    unit = notation.source if notation.is_plain else "tokens"
    yield f"  vocabulary   {len(table.vocabulary.words):,} {unit}"
    for number, step in enumerate(statistics.sample[:STEPS_SHOWN]):
        label = "" if number else "for example"
        yield f"  {label:<13}{quoted(source(step.input), 100)} -> {quoted(text(step.output), 100)}"
    if len(statistics.sample) > STEPS_SHOWN:
        yield f"  {'':13}and {len(statistics.sample) - STEPS_SHOWN:,} more steps"
    if splits.augmented:
        yield f"note: {splits.augmented:,} examples are augmented; --no-augment leaves them out"
    if splits.dropped:
        yield f"note: left out {counted(splits.dropped, 'example')} with a held-out source"
    tested = {one.source for examples in splits.tests.values() for one in examples}
    if seen := len(tested - splits.held_out_sources()):
        yield f"note: training has {seen:,} of the test sources too; eval scores those apart"
    if splits.skipped:
        yield f"note: left out {counted(splits.skipped, 'example')} for length (--skip-longer)"
    if splits.released:
        yield f"note: not holding out {counted(splits.released, 'source')} that steps pass through"
    if total > len(table):
        yield f"note: left out {counted(total - len(table), 'step')} from a held-out source"
    if empty := statistics.answer_lengths[0]:
        yield f"warning: an empty answer in {counted(empty, 'training example')}"
    if statistics.conflicts:
        step_input, output = next(iter(statistics.conflicts.items()))
        inputs = counted(len(statistics.conflicts), "step input")
        yield (
            f"warning: two different outputs for {inputs}, and no model can give both: "
            f"{quoted(source(step_input), 100)} gives {quoted(text(output), 100)} and also "
            "something else"
        )
