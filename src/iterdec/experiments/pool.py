"""Run jobs side by side, each in a process of its own."""

import os
import pickle
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from filelock import FileLock

from iterdec.experiments.worker import Job
from iterdec.training.signals import deferred_signals

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
KEEP_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"
    ":glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824"
}
"""Otherwise glibc hands each update's memory back, and the next faults it in page by page."""
UNBUFFERED_UTF8 = {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
POLL_SECONDS = 0.05

OnEnd = Callable[[Job, float, str | None], object]
"""Takes a job, its seconds, and why it failed if it did."""


class Pending(Protocol):
    """The part of a future that a job on a cluster has too."""

    def done(self) -> bool: ...

    def result(self) -> tuple[float, str | None]: ...

    def cancel(self) -> object: ...


def run_jobs(jobs: Sequence[Job], devices: Sequence[str], on_end: OnEnd) -> None:
    """One job at a time on each place in `devices`. No process outlives the call."""
    free, processes = deque(devices), []

    def run(job: Job) -> tuple[float, str | None]:
        device, began = free.popleft(), time.monotonic()
        processes.append(process := _start(job, device, lifeline))
        process.communicate(pickle.dumps(job))
        free.append(device)
        status = process.returncode
        return time.monotonic() - began, _cause(job, status) if status else None

    with deferred_signals() as interrupted, TemporaryDirectory() as folder:
        lifeline = Path(folder) / "lifeline"
        try:
            # Releasing the lock tells the workers to save and stop, which the pool then awaits.
            with ThreadPoolExecutor(len(devices)) as pool, FileLock(lifeline):
                waiting: dict[Pending, Job] = {pool.submit(run, job): job for job in jobs}
                await_jobs(waiting, on_end, interrupted, POLL_SECONDS)
        finally:  # A second Ctrl-C ends that wait.
            for process in processes:
                process.kill()
                process.wait()


def await_jobs(
    waiting: dict[Pending, Job], on_end: OnEnd, interrupted: Callable[[], bool], pause: float
) -> None:
    try:
        while waiting and not interrupted():
            time.sleep(pause)
            for future in [one for one in waiting if one.done()]:
                on_end(waiting.pop(future), *future.result())
    finally:
        for future in waiting:
            future.cancel()


def _start(job: Job, device: str, lifeline: Path) -> subprocess.Popen[bytes]:
    job.folder.mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as log:
        return subprocess.Popen(
            # With -P, a file in the working folder cannot take the place of a module.
            [sys.executable, "-P", "-m", Job.__module__, device, lifeline],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**KEEP_MEMORY, **os.environ, **ONE_THREAD, **UNBUFFERED_UTF8},
            start_new_session=True,  # Or Ctrl-C would reach it twice, and cut its saving short.
        )


def _cause(job: Job, status: int) -> str:
    if status < 0:
        return f"killed by signal {-status}"
    lines = job.log.read_text("utf-8", "replace").strip().splitlines()
    return lines[-1] if lines else f"exit status {status}"
