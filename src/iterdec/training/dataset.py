"""From a task and settings to everything that the loop trains on."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rich.console import Console

from iterdec.core.errors import InputError, quoted
from iterdec.core.notation import Notation
from iterdec.core.settings import Settings
from iterdec.core.steps import MAX_TOKENS, Example, Scheme, Step, Unit, fingerprint, spell
from iterdec.core.task import DISCOVERED, MADE_UP, Task
from iterdec.core.terminal import console, progress
from iterdec.core.vocabulary import Vocabulary
from iterdec.evaluation.diagnosis import gold_steps
from iterdec.loop.options import GREEDY
from iterdec.models.batching import StepTable
from iterdec.models.families import family_of
from iterdec.runs.folder import vocabulary_digest
from iterdec.runs.records import TrainingData
from iterdec.tasks.splits import Splits, describe_data, make_splits
from iterdec.training.statistics import Statistics
from iterdec.training.unseen import kept_unseen
from iterdec.training.validation import QUICK, Validation, fits_quick_limits, for_one_step


@dataclass(frozen=True)
class Dataset:
    task: Task
    splits: Splits
    steps: StepTable
    validation: Validation
    statistics: Statistics
    data: TrainingData
    fingerprints: set[int]
    """Of every training source and step input."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.steps.vocabulary


def split(task: Task, settings: Settings, log: Console | None = None) -> Splits:
    with progress(log or console(quiet=True), "splitting the examples"):
        return make_splits(task, settings)


def prepare(
    task: Task, settings: Settings, splits: Splits | None = None, log: Console | None = None
) -> Dataset:
    splits = splits or split(task, settings, log)
    with progress(log or console(quiet=True), "making the steps", total=len(splits.train)) as show:
        return _encode(task, settings, splits, partial(show, advance=1))


def _encode(task: Task, settings: Settings, splits: Splits, on_done: Callable[[], None]) -> Dataset:
    scheme = task.scheme(settings.scheme)
    statistics, name = Statistics(), describe_data(task, settings.data)
    family = family_of(settings)
    vocabulary = family.vocabulary(task.words)

    held_out = {scheme.feedback.next_input(source, []) for source in splits.held_out_sources()}
    fingerprints = {fingerprint(example.source) for example in splits.train}

    # Made-up sources repeat the user's words, which would make a rare one look common.
    is_unseen = kept_unseen(task, settings, [one for one in splits.train if one.case != MADE_UP])
    examples = _thinned(splits.train, set(task.repeated)) if family.thins_repeats else splits.train

    def training_steps() -> Iterator[Step]:
        # One example at a time, so that the steps need not all be held as text.
        for example in examples:
            steps = unroll(scheme, example, name, settings.tokens)
            if family.longest < MAX_TOKENS:
                _check_length(example, steps, settings, family.longest)
            statistics.count(example, steps)
            on_done()
            for step in steps:
                # A rewritten state can equal a held-out source, and would teach its solution.
                if step.input not in held_out:
                    words = step.input + step.output
                    if is_unseen:
                        words = tuple(w for w in words if not (is_unseen(w) and w in step.input))
                    vocabulary.add(words)
                    fingerprints.add(fingerprint(step.input))
                    yield step

    # An unseen word's id lies past the vocabulary, which must therefore be whole by then.
    table = StepTable(list(training_steps()) if is_unseen else training_steps(), vocabulary)
    if not len(table):
        raise InputError(f"{name}: every step's input is also a held-out one; check the feedback")
    validation = _validation(splits.valid, scheme, vocabulary, settings.notation)
    if settings.scheme == DISCOVERED and all(  # Validation examples have no steps to judge by.
        fits_quick_limits(one.source, scheme.gold_steps(one)) for one in splits.train[::16]
    ):
        validation = replace(validation, options=QUICK)
    data = TrainingData(
        name=name,
        examples=len(splits.train),
        steps=len(table),
        source_lengths=(min(statistics.source_lengths), max(statistics.source_lengths)),
        step_counts=(min(statistics.step_counts), max(statistics.step_counts)),
        steps_sha256=table.digest(),
        validation_sha256=validation_digest(splits.valid),
        vocabulary_sha256=vocabulary_digest(vocabulary),
        augmented=splits.augmented,
        shared=splits.shared,
    )
    return Dataset(task, splits, table, validation, statistics, data, fingerprints)


def _thinned(examples: Sequence[Example], on_purpose: set[Example]) -> Iterator[Example]:
    counts = Counter[Example]()
    for one in examples:
        count = counts[one] = counts[one] + 1
        if count.bit_count() == 1 or one in on_purpose:
            yield one


def validation_digest(examples: Sequence[Example]) -> str:
    pairs = [(example.source, example.answer) for example in examples]
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()


def unroll(scheme: Scheme, example: Example, data: str, unit: Unit) -> list[Step]:
    """An example's gold steps, or an error that says which example has none."""
    try:
        return scheme.gold_steps(example)
    except InputError as error:
        source = quoted(spell(example.source, unit), limit=80)
        raise InputError(f"{data}: for the source {source}, {error}") from error


def _check_length(example: Example, steps: list[Step], settings: Settings, most: int) -> None:
    if max(max(len(step.input), len(step.output) - 1) for step in steps) > most:
        source = quoted(settings.notation.spell_source(example.source))
        raise InputError(
            f"the source {source} has a step of over {most} tokens, the limit for the "
            f"{settings.model}; choose another --model, or pass --skip-longer {most}"
        )


def _validation(
    examples: Sequence[Example], scheme: Scheme, vocabulary: Vocabulary, notation: Notation
) -> Validation:
    # A file of pairs can validate a model of traces. It has no steps, and so gives no loss.
    golds = [(one.source, steps) for one in examples if (steps := gold_steps(scheme, one))]
    table = StepTable((step for _, steps in golds for step in steps), vocabulary)
    quick = len(golds) == len(examples) and all(fits_quick_limits(*gold) for gold in golds)
    options = QUICK if quick else GREEDY
    if len(table) == len(golds) == len(examples):
        options = for_one_step(options, examples, notation.answer)
    return Validation(examples, table, scheme.feedback, notation, options)
