"""When training ends, and which of its checkpoints is kept as the best."""

import math
from collections.abc import Sequence

from iterdec.core.settings import Settings
from iterdec.runs.records import Metrics, Progress

SURE = 0.01


def since_gain(history: Sequence[Metrics]) -> int:
    """How many validations have followed the last to raise the score or clearly lower the loss."""
    score, loss, last = -1.0, math.inf, 0
    for number, one in enumerate(history, 1):
        if one.valid_exact_match > score or one.valid_loss < 0.98 * loss - 0.005:
            last, loss = number, min(loss, one.valid_loss)
        score = max(score, one.valid_exact_match)
    return len(history) - last


def stalled_at(settings: Settings, progress: Progress, history: Sequence[Metrics]) -> int | None:
    """The update at which patience ran out."""
    is_out = settings.patience and (
        since_gain(history) >= settings.patience or _is_solved(settings, history)
    )
    return progress.stalled or (progress.updates if is_out else None)


def _is_solved(settings: Settings, history: Sequence[Metrics]) -> bool:
    """Right and sure on held-out rows, the longest among them. A cooldown is still to come."""
    if not (history and settings.cooldown and settings.valid_longest):
        return False
    return history[-1].valid_exact_match == 1 and history[-1].valid_loss < SURE


def share_spent(settings: Settings, progress: Progress, history: Sequence[Metrics]) -> float:
    """Of the budget or, once patience has run out, of what has been done and the cooldown."""
    spent = settings.spent(progress.updates, progress.seconds)
    if stalled := stalled_at(settings, progress, history):
        return max(spent, (1 - settings.cooldown) * progress.updates / stalled)
    return spent


def beats(new: Metrics, best: Metrics | None, settings: Settings) -> bool:
    """By its score, and on a tie by its loss."""
    if best is None or new.valid_exact_match != best.valid_exact_match:
        return best is None or new.valid_exact_match > best.valid_exact_match
    # A smoothed model, or an average, goes on gaining after its loss has begun to rise.
    smoothed = settings.label_smoothing > 0 or settings.average is not None
    return smoothed or new.valid_loss <= best.valid_loss


def is_level_with(new: Metrics, others: Sequence[Metrics], examples: int) -> bool:
    """Whether its score is within one standard error, or one example, of their highest."""
    top = max(one.valid_exact_match for one in others)
    behind = (top - new.valid_exact_match) * examples
    # The standard error vanishes near a perfect score, though luck does not.
    margin = max(1, math.sqrt(top * (1 - top) * examples))
    return behind <= margin or math.isclose(behind, margin)
