"""Run jobs side by side, each in a process of its own."""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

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


@dataclass(frozen=True)
class _Worker:
    job: Job
    process: subprocess.Popen[bytes]
    began: float

    def release(self) -> None:
        """Close its input, which tells it to save and stop."""
        assert self.process.stdin is not None
        self.process.stdin.close()


def run_jobs(jobs: Sequence[Job], devices: Sequence[str], on_end: OnEnd) -> None:
    """One job at a time on each place in `devices`. No process outlives the call."""
    waiting = deque(jobs)
    running: dict[int, _Worker] = {}
    with deferred_signals() as interrupted:
        try:
            while (waiting or running) and not interrupted():
                for place, device in enumerate(devices):
                    if place not in running and waiting:
                        running[place] = _start(waiting.popleft(), device)
                time.sleep(POLL_SECONDS)
                for place, worker in list(running.items()):
                    if (status := worker.process.poll()) is not None:
                        running.pop(place).release()
                        seconds = time.monotonic() - worker.began
                        on_end(worker.job, seconds, _cause(worker.job, status) if status else None)
        finally:
            _stop(list(running.values()))


def _start(job: Job, device: str) -> _Worker:
    job.folder.mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as log:
        process = subprocess.Popen(
            # With -P, a file in the working folder cannot take the place of a module.
            [sys.executable, "-P", "-m", Job.__module__, device],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**KEEP_MEMORY, **os.environ, **ONE_THREAD, **UNBUFFERED_UTF8},
            start_new_session=True,  # Or Ctrl-C would reach it twice, and cut its saving short.
        )
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # It has died, which the next poll reports.
        process.stdin.write(TypeAdapter(Job).dump_json(job) + b"\n")
    return _Worker(job, process, time.monotonic())


def _stop(workers: Sequence[_Worker]) -> None:
    try:
        for worker in workers:
            worker.release()
        for worker in workers:
            worker.process.wait()
    finally:  # A second Ctrl-C ends the wait.
        for worker in workers:
            worker.process.kill()
            worker.process.wait()


def _cause(job: Job, status: int) -> str:
    if status < 0:
        return f"killed by signal {-status}"
    lines = job.log.read_text("utf-8", "replace").strip().splitlines()
    return lines[-1] if lines else f"exit status {status}"
