"""Run jobs as a Slurm array, through submitit."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from iterdec.core.errors import InputError, quoted
from iterdec.experiments.pool import OnEnd, run_jobs
from iterdec.experiments.worker import Job
from iterdec.training.signals import deferred_signals

CLUSTER = "slurm"
POLL_SECONDS = 1
TIME_MARGIN = 3
REQUEUES = 20


def parse_options(texts: Sequence[str]) -> dict[str, str]:
    """sbatch's options, from texts such as partition=gpu."""
    options = {}
    for text in texts:
        name, _, value = text.lstrip("-").partition("=")
        if not (name.replace("-", "_").isidentifier() and value and value.isprintable()):
            raise InputError(f"--slurm {quoted(text)}: give an option of sbatch, as partition=gpu")
        options[name.replace("-", "_")] = value
    return options


def submit_jobs(
    jobs: Sequence[Job], options: Mapping[str, str], at_once: int, longest: float, on_end: OnEnd
) -> None:
    """Wait for them all. `longest` is a guess at one's seconds. None outlives an interruption."""
    executor = _executor(jobs[0])
    executor.update_parameters(
        name="iterdec",
        timeout_min=max(60, math.ceil(TIME_MARGIN * longest / 60)),
        slurm_array_parallelism=at_once,
        slurm_additional_parameters=dict(options),
    )
    with deferred_signals() as interrupted:
        try:
            waiting = dict(zip(executor.map_array(_Resumable(), jobs), jobs, strict=True))
        except RuntimeError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
        try:
            while waiting and not interrupted():
                time.sleep(POLL_SECONDS)
                for submitted in [one for one in waiting if one.done()]:
                    on_end(waiting.pop(submitted), *_outcome(submitted))
        finally:
            for submitted in waiting:
                submitted.cancel(check=False)


def _executor(job: Job) -> Any:
    try:
        import submitit
    except ImportError:
        raise InputError('--slurm needs submitit; pip install ".[slurm]" in a clone') from None
    try:
        return submitit.AutoExecutor(job.out / "slurm", CLUSTER, slurm_max_num_timeout=REQUEUES)
    except RuntimeError:
        raise InputError("--slurm: Slurm was not found; run this on a login node") from None


def _outcome(submitted: Any) -> tuple[float, str | None]:
    try:
        return submitted.result()
    except RuntimeError:
        return 0, f"its Slurm job ended as {submitted.state}; it wrote {submitted.paths.stderr}"


class _Resumable:
    """What runs on a node."""

    def __call__(self, job: Job) -> tuple[float, str | None]:
        outcomes = []
        run_jobs([job], ["auto"], lambda _, seconds, cause: outcomes.append((seconds, cause)))
        return outcomes[0]

    def checkpoint(self, job: Job) -> object:
        """submitit calls this on a time-out or pre-emption. The run resumes from its folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)
