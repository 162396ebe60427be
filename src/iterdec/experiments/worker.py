"""The process that measures the cells of one run."""

import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

import filelock

from iterdec.core.errors import InputError, TrainingError
from iterdec.experiments.cells import Cell
from iterdec.experiments.counting import count
from iterdec.experiments.records import Record, read_records, write_record
from iterdec.training.lifeline import stop_with_parent


@dataclass(frozen=True)
class Job:
    """Cells that share a run."""

    cells: list[Cell]
    out: Path

    @property
    def folder(self) -> Path:
        runs, definition = self.out / "runs", self.cells[0].definition
        old = definition.release_1_run_name
        return runs / (old if old and (runs / old).is_dir() else definition.run_name)

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"


def main(device: str, lifeline: str) -> None:
    job = pickle.load(sys.stdin.buffer)
    stop_with_parent(lifeline)
    # Another command may want the same run, or a killed one's worker may still be saving it.
    with filelock.FileLock(job.folder / ".cells.lock"):
        for cell in job.cells:
            if not read_records(job.out, [cell.definition]):
                cell.check_unchanged()
                write_record(job.out, _measure(cell, job.folder, device))


def _measure(cell: Cell, folder: Path, device: str) -> Record:
    if not cell.definition.trains:
        return count(cell)
    from iterdec.experiments.measuring import measure  # Slow to import.

    return measure(cell, folder, device)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (InputError, TrainingError) as error:
        sys.exit(str(error))
