"""Run jobs as a Slurm array, through submitit."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import mul

from iterdec.core.errors import InputError, quoted
from iterdec.experiments.jobs import Job, OnEnd, Pending, await_jobs, run_jobs
from iterdec.training.signals import deferred_signals
from iterdec.training.workers import Ending

try:
    import submitit
    from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob
except ImportError:
    raise InputError('--slurm needs submitit; pip install ".[slurm]" in a clone') from None

CLUSTER = "slurm"
POLL_SECONDS = 1
DEFAULT_TIME = "4:00:00"
UNLIMITED = 2**31
REQUEUES = 20
SWITCHES = (
    "contiguous",
    "exclusive",
    "get_user_env",
    "hold",
    "ignore_pbs",
    "nice",
    "no_kill",
    "no_requeue",
    "overcommit",
    "oversubscribe",
    "propagate",
    "reboot",
    "requeue",
    "spread_job",
    "use_min_nodes",
    "verbose",
)
"""The options of sbatch that need no value, less those that would hide a job's id from submitit."""
ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "REVOKED",
    "TIMEOUT",
)
"""The states that a job never leaves. One that is pre-empted may be queued again."""

SbatchOptions = Mapping[str, str | bool]


def parse_options(texts: Sequence[str]) -> SbatchOptions:
    """sbatch's options, from texts such as partition=gpu or exclusive."""
    options: dict[str, str | bool] = {}
    for text in texts:
        flag, equals, value = text.lstrip("-").partition("=")
        name = flag.replace("-", "_")
        if not equals and name in SWITCHES:
            options[name] = True
        elif name.isidentifier() and value and value.isprintable():
            options[name] = value
        else:
            raise InputError(f"--slurm {quoted(text)}: give an option of sbatch, as partition=gpu")
    _least_minutes(options)
    return options


def _least_minutes(options: SbatchOptions) -> int:
    """The shortest time that Slurm may grant a job."""
    limits = (options.get("time", DEFAULT_TIME), options.get("time_min", "unlimited"))
    return min(_minutes(str(limit)) for limit in limits)


def _minutes(time: str) -> int:
    """Slurm reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, and rounds up."""
    if time.lower() in ("infinite", "unlimited", "-1"):
        return UNLIMITED
    if not (found := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", time)):
        raise InputError(f"--slurm: {quoted(time)} is no time; give minutes, H:M:S or D-H:M:S")
    days, parts = found[1], found[2].split(":")
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = 86400 * int(days or 0) + sum(map(mul, units, map(int, parts)))
    return math.ceil(seconds / 60) or UNLIMITED


def submit_jobs(
    options: SbatchOptions, jobs: Sequence[Job], places: Sequence[str], on_end: OnEnd
) -> None:
    """Like `run_jobs`, but only the number of places matters. No job outlives an interruption."""
    folder = jobs[0].out / "slurm"
    try:
        executor = submitit.AutoExecutor(folder, CLUSTER, slurm_max_num_timeout=REQUEUES)
    except RuntimeError:
        raise InputError("--slurm: Slurm was not found; run this on a login node") from None
    executor.update_parameters(
        name="iterdec",
        # A job that is stopped well before this counts as pre-empted, and is queued without limit.
        timeout_min=_least_minutes(options),
        slurm_array_parallelism=len(places),
        slurm_additional_parameters={"time": DEFAULT_TIME, **options},
    )
    with deferred_signals() as interrupted:
        try:
            array = executor.map_array(_Resumable(), jobs)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
        watcher = _Watcher(delay_s=600)  # As submitit's own, to spare Slurm's database.
        for job in array:
            if isinstance(job, SlurmJob):
                job.watcher = watcher
                watcher.register_job(job.job_id)
        waiting: dict[Pending, Job] = dict(zip(map(_Submitted, array), jobs, strict=True))
        await_jobs(waiting, on_end, interrupted, POLL_SECONDS)


class _Watcher(SlurmInfoWatcher):
    """submitit takes any state that it does not know, such as SUSPENDED, for a job's end."""

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return self.get_state(job_id, mode).upper().startswith(ENDED)


@dataclass(frozen=True)
class _Submitted:
    job: submitit.Job[Ending]

    def done(self) -> bool:
        return self.job.done()

    def result(self) -> Ending:
        try:
            return self.job.result()
        except RuntimeError:
            return 0, f"its Slurm job ended as {self.job.state}; it wrote {self.job.paths.stderr}"

    def cancel(self) -> None:
        self.job.cancel(check=False)


class _Resumable(submitit.helpers.Checkpointable):
    """What runs on a node. After a time-out or pre-emption it is sent again, and resumes."""

    def __call__(self, job: Job) -> Ending:
        outcomes = []
        run_jobs([job], ["auto"], lambda _, seconds, cause: outcomes.append((seconds, cause)))
        return outcomes[0]
