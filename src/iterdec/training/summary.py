"""What was understood of the training data, said before training so that a mistake shows early."""

from collections.abc import Iterator

from iterdec.core.errors import counted, quoted
from iterdec.core.notation import Notation
from iterdec.core.settings import Settings
from iterdec.core.terminal import span
from iterdec.models.batching import StepTable
from iterdec.tasks.splits import Splits
from iterdec.training.coverage import warn_of_new_steps
from iterdec.training.dataset import Dataset
from iterdec.training.outliers import warn_of_outliers
from iterdec.training.statistics import Statistics

STEPS_SHOWN = 6


def summarise(dataset: Dataset, settings: Settings) -> Iterator[str]:
    task, splits, statistics = dataset.task, dataset.splits, dataset.statistics
    data = "" if dataset.data.name == task.name else f", {dataset.data.name} data"
    yield f"{task.name}, scheme {settings.scheme}{data}"
    yield from _counts(splits, statistics, dataset.steps, settings.notation)
    yield from warn_of_outliers(splits, settings)
    if statistics.kinds:
        scheme = task.scheme(settings.scheme)
        yield from warn_of_new_steps(statistics.kinds, scheme, splits.tests, settings.notation)


def _counts(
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
