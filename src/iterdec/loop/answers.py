"""A trace as a user reads it: text, with how far to trust it."""

from dataclasses import dataclass

from iterdec.core.notation import Notation
from iterdec.core.steps import without_end
from iterdec.core.trace import Status, Trace
from iterdec.loop.calibration import Calibration


@dataclass(frozen=True, slots=True)
class Answer:
    """`reliability` and `unfamiliar` are None for a run that is unfinished or of format 1."""

    answer: str
    status: Status
    score: float | None
    confidence: float
    reliability: float | None
    """The calibrated chance that the answer is right, for a source like those in validation."""
    unfamiliar: bool | None
    """Whether the source is unlike those in training."""
    steps: list[str]
    """Each step's output."""


def as_answer(trace: Trace, notation: Notation, calibration: Calibration | None) -> Answer:
    return Answer(
        answer=notation.spell_answer(trace.answer),
        status=trace.reported().status,
        score=trace.score if trace.steps else None,
        confidence=trace.confidence,
        reliability=calibration.reliability(trace) if calibration else None,
        unfamiliar=calibration.familiarity.is_unfamiliar(trace.source) if calibration else None,
        steps=[notation.spell_answer(without_end(step.output)) for step in trace.steps],
    )
