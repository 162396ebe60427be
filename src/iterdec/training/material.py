"""From a task and settings to everything that the loop trains on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from iterdec.data.batching import StepTable
from iterdec.data.splits import fingerprint, training_data
from iterdec.data.vocabulary import Vocabulary
from iterdec.errors import InputError, quoted
from iterdec.settings import Settings
from iterdec.steps import Example, Scheme, Step
from iterdec.tasks.task import Task
from iterdec.training.validation import Validation


@dataclass(frozen=True)
class Material:
    vocabulary: Vocabulary
    steps: StepTable
    validation: Validation
    fingerprints: list[int]
    """One for each training example."""


def prepare(task: Task, settings: Settings) -> Material:
    scheme = task.scheme(settings.scheme)
    data = training_data(task, settings)
    vocabulary = Vocabulary()
    steps = StepTable(_learning(vocabulary, _unroll(scheme, data.train, settings.data)), vocabulary)
    valid_steps = StepTable(_unroll(scheme, data.valid, settings.data), vocabulary)
    validation = Validation(data.valid, valid_steps, scheme.feedback)
    return Material(vocabulary, steps, validation, [fingerprint(one.source) for one in data.train])


def _unroll(scheme: Scheme, examples: Iterable[Example], data: str) -> Iterator[Step]:
    for example in examples:
        try:
            yield from scheme.gold_steps(example)
        except InputError as error:
            source = quoted(" ".join(example.source), limit=80)
            raise InputError(f"{data}: in the training source {source}, {error}") from None


def _learning(vocabulary: Vocabulary, steps: Iterable[Step]) -> Iterator[Step]:
    """Add each step's words as it passes, so that the steps need never be held as text."""
    for step in steps:
        vocabulary.add(step.input + step.output)
        yield step
