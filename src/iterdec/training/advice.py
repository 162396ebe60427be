"""Whether a run would gain from more training, and the command that gives it."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from iterdec.core.plugins import names_code
from iterdec.core.settings import IN_PYTHON
from iterdec.evaluation.evaluate import Advice
from iterdec.evaluation.scores import percent
from iterdec.loop.predictor import Predictor
from iterdec.models.families import family_of
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest, Metrics
from iterdec.training.own_rows import mistakes

SAMPLE_ROWS, WRONG_SHARE = 200, 0.1
LAST_SHARE, LEAST_GAIN = 0.25, 0.01
"""A model was still improving if its validation score rose this much in this last share."""


def advise(
    folder: RunFolder, manifest: Manifest, predictor: Predictor, shown: Callable[[str], str]
) -> Advice | None:
    """`shown` spells each path in the command."""
    if not folder.is_finished(manifest):
        return Advice(["training is unfinished"], _resuming(folder, manifest, {}, shown))
    if family_of(manifest.settings).is_searched:
        return None
    failing = _fails_own_rows(folder, manifest, predictor)
    if not (reasons := [one for one in (_was_improving(folder.read_metrics()), failing) if one]):
        return None
    more = {"updates": manifest.updates * (4 if failing else 2)}
    return Advice(reasons, _resuming(folder, manifest, more, shown))


def _was_improving(history: Sequence[Metrics]) -> str | None:
    before = [one for one in history if one.update <= (1 - LAST_SHARE) * history[-1].update]
    if not before:
        return None
    best, last = max(one.valid_exact_match for one in before), history[-1].valid_exact_match
    if last == 1 or last - best < LEAST_GAIN:
        return None
    return (
        f"the model was still improving: validation rose from {percent(best)} to {percent(last)} "
        f"after update {before[-1].update:,}"
    )


def _fails_own_rows(folder: RunFolder, manifest: Manifest, predictor: Predictor) -> str | None:
    if (kept := folder.read_examples()) is None:
        return None
    tried, wrong = mistakes(predictor, kept.train, manifest, SAMPLE_ROWS)
    if len(wrong) <= WRONG_SHARE * tried:
        return None
    return f"the network fails on its own training rows: {len(wrong)} of {tried} tried are wrong"


def _resuming(
    folder: RunFolder, manifest: Manifest, budget: dict[str, int], shown: Callable[[str], str]
) -> str:
    """In Python, if that is where its rows came from. Code and rows must be given again."""
    settings, task, out = manifest.settings, manifest.task, shown(str(folder.path))
    code = {"model": settings.model, "positions": settings.positions}
    again = {name: shown(one) for name, one in code.items() if names_code(one)} | budget
    held = [
        f"{name}={name}"
        for name in ("valid", "test")
        if getattr(settings, name) == IN_PYTHON and manifest.origins.get(name) != "earlier run"
    ]
    if manifest.task_kind == "python":
        task = "FILE.py:NAME"
    elif manifest.task_kind == "file" and task != IN_PYTHON:
        paths = (one for one in map(Path, manifest.inputs) if one.name == task and one.is_file())
        task = shown(str(next(paths, "FILE")))
    if task == IN_PYTHON or held:
        words = ["rows" if task == IN_PYTHON else repr(task), repr(out), "resume=True", *held]
        words += [f"{name}={value!r}" for name, value in again.items()]
        return f"iterdec.train({', '.join(words)})"
    flags = [word for name, value in again.items() for word in (f"--{name}", str(value))]
    return shlex.join(["iterdec", "train", task, "--out", out, "--resume", *flags])
