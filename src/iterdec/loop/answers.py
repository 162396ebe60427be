"""A trace as a user reads it: text, with how far to trust it."""

from dataclasses import dataclass

from iterdec.core.steps import without_end
from iterdec.core.trace import Status, Trace
from iterdec.loop.calibration import Calibration
from iterdec.loop.known import KnownRows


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
    known: bool = False
    """Whether the source is in the training file, and this is that file's answer."""


def as_answer(trace: Trace, known: KnownRows, calibration: Calibration | None) -> Answer:
    notation, reliability, unfamiliar = known.notation, None, None
    if calibration:
        reliability = 1.0 if trace.known else calibration.reliability(trace)
        if is_known := trace.source in known:
            reliability = min(reliability, known.reliability(trace))
        unfamiliar = not is_known and calibration.familiarity.is_unfamiliar(trace.source)
    return Answer(
        answer=notation.spell_answer(trace.answer),
        status=trace.reported().status,
        score=trace.score if trace.steps else None,
        confidence=trace.confidence,
        reliability=reliability,
        unfamiliar=unfamiliar,
        steps=[notation.spell_answer(without_end(step.output)) for step in trace.steps],
        known=trace.known,
    )
