"""The score that chooses the best checkpoint."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from iterdec.core.notation import Notation
from iterdec.core.steps import Example, FeedbackRule, Step, Tokens, Unit
from iterdec.core.trace import Trace
from iterdec.evaluation.scores import is_right
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.loop.step_model import StepModel
from iterdec.models.batching import StepTable, by_length, inference_tokens
from iterdec.models.interface import Model
from iterdec.models.search.step_model import NetworkStepModel


class _Quick(Options):
    SCALE = 1 / 8


QUICK: Options = _Quick()
"""A half-trained model often runs on without end, and following it far would stall training."""


def fits_quick_limits(source: Tokens, steps: Sequence[Step]) -> bool:
    longest = max(max(len(step.input), len(step.output)) for step in steps)
    return len(steps) <= QUICK.steps_for(source) and longest <= QUICK.length_for(source)


def for_one_step(options: Options, examples: Sequence[Example], unit: Unit) -> Options:
    """Where the first output is the answer, give up on one that is longer than any right answer."""
    answers = [row.answer for example in examples for row in (example, *example.alternatives)]
    if unit == "characters":  # A model may write a letter and then its accent.
        answers = [tuple(unicodedata.normalize("NFD", "".join(answer))) for answer in answers]
    longest = max(1, *map(len, answers))
    shortest = min((example.source for example in examples), key=len)
    return (
        replace(options, max_length=longest) if longest < options.length_for(shortest) else options
    )


@dataclass(frozen=True)
class Validation:
    examples: Sequence[Example]
    steps: StepTable
    feedback: FeedbackRule
    notation: Notation
    options: Options

    @torch.inference_mode()
    def loss(self, model: Model) -> float:
        steps = self.steps
        if not len(steps):
            return 0
        batches = by_length(range(len(steps)), steps.sizes(), inference_tokens(steps.vocabulary))
        losses = (model.loss([steps[index] for index in batch]).sum().item() for batch in batches)
        return sum(losses) / len(steps)

    def exact_match(self, model: Model, threads: int) -> float:
        _, rights = self.answered(NetworkStepModel(model, self.steps.vocabulary, threads))
        return sum(rights) / len(rights)

    def answered(self, model: StepModel) -> tuple[list[Trace], list[bool]]:
        """Each example's trace, and whether it is right."""
        predictor = Predictor(model, self.feedback, self.notation)
        traces = list(predictor.trace((one.source for one in self.examples), self.options))
        return traces, [*map(partial(is_right, unit=self.notation.answer), traces, self.examples)]
