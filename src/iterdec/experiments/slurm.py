"""Run jobs as a Slurm array, through submitit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from iterdec.core.errors import InputError, quoted
from iterdec.experiments.pool import OnEnd, Pending, await_jobs, run_jobs
from iterdec.experiments.worker import Job
from iterdec.training.signals import deferred_signals

CLUSTER = "slurm"
POLL_SECONDS = 1
MINUTES = 240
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
    jobs: Sequence[Job], options: Mapping[str, str], at_once: int, on_end: OnEnd
) -> None:
    """Wait for them all. None outlives an interruption."""
    executor = _executor(jobs[0])
    executor.update_parameters(
        name="iterdec",
        timeout_min=MINUTES,
        slurm_array_parallelism=at_once,
        slurm_additional_parameters=dict(options),
    )
    with deferred_signals() as interrupted:
        try:
            array = map(_Submitted, executor.map_array(_Resumable(), jobs))
        except RuntimeError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
        waiting: dict[Pending, Job] = dict(zip(array, jobs, strict=True))
        await_jobs(waiting, on_end, interrupted, POLL_SECONDS)


def _executor(job: Job) -> Any:
    try:
        import submitit
    except ImportError:
        raise InputError('--slurm needs submitit; pip install ".[slurm]" in a clone') from None
    try:
        return submitit.AutoExecutor(job.out / "slurm", CLUSTER, slurm_max_num_timeout=REQUEUES)
    except RuntimeError:
        raise InputError("--slurm: Slurm was not found; run this on a login node") from None


@dataclass(frozen=True)
class _Submitted:
    job: Any

    def done(self) -> bool:
        return self.job.done()

    def result(self) -> tuple[float, str | None]:
        try:
            return self.job.result()
        except RuntimeError:
            return 0, f"its Slurm job ended as {self.job.state}; it wrote {self.job.paths.stderr}"

    def cancel(self) -> None:
        self.job.cancel(check=False)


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
