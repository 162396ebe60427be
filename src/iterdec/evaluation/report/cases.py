"""One example's trace, marked up beside its gold steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from iterdec.core.notation import Notation
from iterdec.core.steps import (
    NOT_COPIED,
    Example,
    Step,
    differing,
    is_rewrite,
    normalised,
    spell,
)
from iterdec.core.trace import Trace, TraceStep
from iterdec.evaluation.diagnosis import describe_failure, gold_steps
from iterdec.evaluation.evaluate import Subject
from iterdec.evaluation.report.attention import Heatmap, heatmaps
from iterdec.evaluation.report.failures import ENDINGS, mistake
from iterdec.evaluation.report.marking import Piece, clipped, excerpt, pieces, roles, visible
from iterdec.evaluation.scores import ANSWERED, is_right, row_answered
from iterdec.loop.predictor import Predictor

STEPS_SHOWN = 12
PREVIEW_CHARACTERS = 48


@dataclass(frozen=True)
class Row:
    number: int
    probability: float
    input: list[Piece]
    output: list[Piece]
    gold: list[Piece] | None
    """The gold step of this number, if there is one and it differs."""
    agrees: bool


@dataclass(frozen=True)
class Case:
    number: int
    preview: str
    mistake: str | None
    """None if the answer is right."""
    known: bool
    steps: int
    gold_steps: int
    first_wrong: int | None
    rows: list[Row]
    """In order, with gaps where the trace is long."""
    answer: list[Piece]
    gold_answer: list[Piece]
    ending: str | None
    """Why there is no answer."""
    mapped_step: int
    maps: list[Heatmap]


def describe_case(subject: Subject, number: int, example: Example, trace: Trace) -> Case:
    predictor = subject.predictor_for(example.source)
    notation, unit = predictor.notation, predictor.notation.answer
    example = row_answered(trace, example, unit) or example
    gold = gold_steps(subject.scheme, example)
    failure = describe_failure(number, example, trace, gold, notation)
    first_wrong = failure.first_wrong_step.number if failure.first_wrong_step else None
    focus = (first_wrong or 1) - 1
    rows = [
        _row(at, trace.steps[at], gold, notation, is_rewrite(predictor.feedback))
        for part in excerpt(0 if trace.known else len(trace.steps), focus, STEPS_SHOWN)
        for at in part
    ]
    halted = trace.status in ANSWERED
    given, wanted = (
        differing(trace.answer, normalised(example.answer, unit)) if halted else (None, None)
    )
    return Case(
        number=number,
        preview=clipped(visible(example.source, notation.source), PREVIEW_CHARACTERS),
        mistake=None if is_right(trace, example, unit) else mistake(failure, unit),
        known=trace.known,
        steps=len(trace.steps),
        gold_steps=len(gold),
        first_wrong=first_wrong,
        rows=rows,
        answer=pieces(trace.answer, unit, differs=given),
        gold_answer=pieces(example.answer, unit, differs=wanted),
        ending=None if halted else ENDINGS[trace.status],
        mapped_step=focus + 1,
        maps=_maps(predictor, trace.steps[focus], gold[focus] if gold else None) if rows else [],
    )


def _row(
    at: int, taken: TraceStep, golds: Sequence[Step], notation: Notation, rewriting: bool
) -> Row:
    gold, unit = golds[at] if at < len(golds) else None, notation.answer
    read, written = roles(taken.input, taken.output, rewriting)
    given = shown = None
    if gold is not None and spell(gold.output, unit) != spell(taken.output, unit):
        # From different inputs, the two outputs are not rivals, and their difference is no news.
        rivals = gold.input == taken.input
        given, wanted = differing(taken.output, gold.output) if rivals else (None, None)
        shown = pieces(gold.output, unit, roles(gold.input, gold.output, rewriting)[1], wanted)
    return Row(
        number=at + 1,
        probability=math.exp(taken.score),
        input=pieces(taken.input, notation.source, read),
        output=pieces(taken.output, unit, written, given),
        gold=shown,
        agrees=gold is not None and shown is None,
    )


def _maps(predictor: Predictor, taken: TraceStep, gold: Step | None) -> list[Heatmap]:
    """Where the model looked as it wrote its own output, around what it got wrong or changed."""
    if gold is not None and (gold.input, gold.output) == (taken.input, taken.output):
        step, other = gold, taken.input
    else:
        step = Step(taken.input, taken.output, (NOT_COPIED,) * len(taken.output))
        other = taken.input if gold is None else gold.output
    focus = differing(taken.output, other)[0].start
    return heatmaps(predictor.model, step, focus, predictor.notation)
