"""A rough guess at the time that jobs will take, which improves as they finish."""

from collections.abc import Sequence
from contextlib import suppress

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.experiments.worker import Job
from iterdec.runs.folder import RunFolder

# Orders of magnitude, for a recent core or GPU.
CPU_SECONDS_A_TOKEN_AND_LAYER = 2e-5
GPU_SECONDS_A_LAYER = 6e-3
TOKENS_A_STEP = 32
SCORING_SHARE = 0.2
SECONDS_TO_START = 8
SECONDS_TO_UNROLL = 2e-4


class Estimate:
    def __init__(self, jobs: Sequence[Job], devices: Sequence[str]) -> None:
        self._left = {job.folder: _guess(job, on_gpu=devices[0] != "cpu") for job in jobs}
        self._places = len(devices)
        self._guessed = self._taken = 0.0

    def seconds_of(self, job: Job) -> float:
        return self._left[job.folder]

    def finish(self, job: Job, seconds: float | None) -> None:
        """Take a job off the list, and learn from its time unless it failed."""
        guess = self._left.pop(job.folder)
        if seconds is not None:
            self._guessed += guess
            self._taken += seconds

    def seconds_left(self) -> float:
        guesses = self._left.values()
        pace = self._taken / self._guessed if self._guessed else 1
        return pace * max([sum(guesses) / self._places, *guesses])


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _guess(job: Job, on_gpu: bool) -> float:
    cell, folder = job.cells[0], RunFolder(job.folder)
    settings, spent = cell.settings, 0.0
    start = SECONDS_TO_START + SECONDS_TO_UNROLL * (settings.examples or 0)
    if not cell.definition.trains:
        return start
    with suppress(InputError):  # There is no run yet, or a damaged one, which its job will report.
        manifest = folder.read_manifest()
        spent = min(settings.spent(manifest.updates, manifest.seconds), 1)
    whole = settings.seconds or (settings.updates or 0) * _update_seconds(settings, on_gpu)
    return start + whole * (1 - spent + SCORING_SHARE * len(job.cells))


def _update_seconds(settings: Settings, on_gpu: bool) -> float:
    if on_gpu:  # Models this small wait on the launch of each kernel, whatever the batch.
        return GPU_SECONDS_A_LAYER * settings.layers
    tokens = settings.batch_tokens or (settings.batch_steps or 0) * TOKENS_A_STEP
    return CPU_SECONDS_A_TOKEN_AND_LAYER * tokens * settings.layers * (settings.width / 64) ** 1.5
