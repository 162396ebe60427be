"""Traces held against gold steps, after prediction is over."""

from collections.abc import Sequence
from dataclasses import dataclass

from iterdec.core.errors import InputError
from iterdec.core.notation import Notation
from iterdec.core.steps import Example, Scheme, Step
from iterdec.core.trace import Status, Trace
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor


@dataclass(frozen=True)
class WrongStep:
    number: int
    """Counted from 1."""
    input: str
    gold: str
    output: str


@dataclass(frozen=True)
class Failure:
    number: int
    """The example's place in its test set, counted from 1."""
    source: str
    gold: str
    answer: str
    status: Status
    first_wrong_step: WrongStep | None
    """None without gold steps, or if a limit stopped the trace while it was still right."""
    listed: bool = False
    """Whether another row lists this answer for the source, so that it is no mistake."""
    known: bool = False
    """Whether the answer is the training file's, which therefore disagrees with the test."""
    confusion: tuple[str, str] | None = None
    """Gold tokens, and what this answer and others have in their place."""


def gold_steps(scheme: Scheme | None, example: Example) -> list[Step]:
    """The example's steps; none if the scheme cannot parse it, or reaches another answer."""
    try:
        return scheme.gold_steps(example) if scheme else []
    except InputError:
        return []


def describe_failure(
    number: int, example: Example, trace: Trace, gold: Sequence[Step], notation: Notation
) -> Failure:
    read, text = notation.spell_source, notation.spell_answer
    wrong = (
        WrongStep(place, read(step.input), text(step.output), text(taken.output))
        for place, (step, taken) in enumerate(zip(gold, trace.steps, strict=False), 1)
        if text(taken.output) != text(step.output) and not trace.known
    )
    source, expected, answer = read(example.source), text(example.answer), text(trace.answer)
    first = next(wrong, None)
    return Failure(number, source, expected, answer, trace.status, first, known=trace.known)


def count_right_steps(
    predictor: Predictor, cases: Sequence[tuple[Trace, Sequence[Step]]], options: Options
) -> int:
    """How many gold steps the model gets right when it is given each one's gold input."""
    right, text = 0, predictor.notation.spell_answer
    missed: list[Step] = []
    max_lengths = []
    for trace, steps in cases:
        skipped = trace.known and len(steps) > 1  # A look-up goes straight to the answer.
        taken = {} if skipped else {step.input: step.output for step in trace.steps}
        for step in steps:
            if step.input in taken:
                right += text(taken[step.input]) == text(step.output)
            else:
                missed.append(step)
                max_lengths.append(options.length_for(trace.source))
    results = predictor.step([step.input for step in missed], max_lengths, options)
    return right + sum(
        complete and text(taken.output) == text(step.output)
        for step, (taken, complete) in zip(missed, results, strict=True)
    )
