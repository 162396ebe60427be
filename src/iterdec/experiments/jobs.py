"""The cells of one run as a job, and many such jobs on this machine."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from iterdec.experiments.cells import Cell
from iterdec.experiments.counting import count
from iterdec.experiments.records import Record, read_records, write_record
from iterdec.files.atomic import as_private_as
from iterdec.training.signals import deferred_signals
from iterdec.training.workers import Ending, pool

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)
KEEP_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"
    ":glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824"
}
"""Otherwise glibc hands each update's memory back, and the next faults it in page by page."""
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Job:
    """Cells that share a run."""

    cells: list[Cell]
    out: Path

    @property
    def folder(self) -> Path:
        return self.out / "runs" / self.cells[0].definition.run_name

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    def measure(self, device: str) -> None:
        # Another command may want the same run, or a killed one's worker may still be saving it.
        with FileLock(self.folder / ".cells.lock"):
            for cell in self.cells:
                if not read_records(self.out, [cell.definition]):
                    cell.check_unchanged()
                    with as_private_as(cell.inputs):  # A record quotes some mistakes.
                        write_record(self.out, _measure(cell, self.folder, device))


def _measure(cell: Cell, folder: Path, device: str) -> Record:
    if not cell.definition.trains:
        return count(cell)
    from iterdec.experiments.measuring import measure  # Slow to import.

    return measure(cell, folder, device)


OnEnd = Callable[[Job, float, str | None], object]
"""Takes a job and its `Ending`."""


class Pending(Protocol):
    """The part of a future that a job on a cluster has too."""

    def done(self) -> bool: ...

    def result(self) -> Ending: ...

    def cancel(self) -> object: ...


def run_jobs(jobs: Sequence[Job], devices: Sequence[str], on_end: OnEnd) -> None:
    """One job at a time on each place in `devices`. No process outlives the call."""
    environment = {**KEEP_MEMORY, **os.environ, **ONE_THREAD}
    with deferred_signals() as interrupted, pool(devices, environment) as submit:
        waiting: dict[Pending, Job] = {submit(job.measure, job.log): job for job in jobs}
        await_jobs(waiting, on_end, interrupted, POLL_SECONDS)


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
