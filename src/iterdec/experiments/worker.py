"""The process that measures the cells of one run. It stops when its standard input closes."""

import os
import signal
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import filelock
from pydantic import TypeAdapter

from iterdec.core.errors import InputError, TrainingError
from iterdec.experiments.cells import Cell
from iterdec.experiments.counting import count
from iterdec.experiments.records import Record, read_records, write_record

SECONDS_TO_SAVE = 30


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


def main(device: str) -> None:
    job = TypeAdapter(Job).validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    # Another command may want the same run, or a killed one's worker may still be saving it.
    with filelock.FileLock(job.folder / ".cells.lock"):
        for cell in job.cells:
            if cell.definition not in read_records(job.out):
                cell.check_unchanged()
                write_record(job.out, _measure(cell, job.folder, device))


def _measure(cell: Cell, folder: Path, device: str) -> Record:
    if not cell.definition.trains:
        return count(cell)
    from iterdec.experiments.measuring import measure  # Slow to import.

    return measure(cell, folder, device)


def _stop_with_parent() -> None:
    """The pipe closes however the parent ends, even by SIGKILL."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)  # Training saves a checkpoint, and then exits.
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except (InputError, TrainingError) as error:
        sys.exit(str(error))
