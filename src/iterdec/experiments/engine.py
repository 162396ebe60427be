"""Measure the cells that a folder does not hold yet."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from rich.console import Console

from iterdec.core.errors import InputError
from iterdec.core.terminal import printable
from iterdec.core.vocabulary import RESERVED
from iterdec.experiments.cells import Cell
from iterdec.experiments.estimate import Estimate, duration
from iterdec.experiments.pool import run_jobs
from iterdec.experiments.records import read_records
from iterdec.experiments.slurm import parse_options, submit_jobs
from iterdec.experiments.worker import Job
from iterdec.models.build import build_model
from iterdec.models.user_code import UserCode
from iterdec.tasks import find_task
from iterdec.tasks.splits import held_out_tests, make_splits


def measure_missing(
    cells: Sequence[Cell],
    out: Path,
    at_once: int | None,
    offline: bool,
    log: Console,
    slurm: Sequence[str] = (),
) -> int:
    """Write a file for each cell that has none, and count the runs that failed.

    With any options for sbatch in `slurm`, the runs go to the cluster.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: a file, not a folder; choose another --out")
    devices, records, options = find_places(at_once), read_records(out), parse_options(slurm)
    missing = [cell for cell in cells if cell.definition not in records]
    log.print(f"{len(cells) - len(missing):,} of {len(cells):,} cells are measured already")
    if offline and any(cell.definition.reads_official_files for cell in missing):
        log.print("this budget downloads nothing; pass --data for cells that need official files")
        missing = [cell for cell in missing if not cell.definition.reads_official_files]
    if not missing:
        return 0
    _check(missing)
    by_run = defaultdict(list)
    for cell in missing:
        by_run[cell.definition.run_name].append(cell)
    jobs = [Job(shared, out) for shared in by_run.values()]
    if options:
        on_gpus = any("gpu" in text for text in slurm)
        devices = ["cuda" if on_gpus else "cpu"] * (at_once or len(jobs))
    return _run(jobs, devices[: len(jobs)], options, log)


def find_places(at_once: int | None) -> list[str]:
    """A device for each job that may run at the same time."""
    if at_once is not None and not 1 <= at_once <= 1024:
        raise InputError(f"the number of jobs must be from 1 to 1,024, not {at_once}")
    if torch.cuda.is_available():
        gpus = torch.cuda.device_count()
        return [f"cuda:{place % gpus}" for place in range(at_once or gpus)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ["cpu"] * (at_once or cores or 1)


def _check(cells: Sequence[Cell]) -> None:
    """Fail before any training if a file or a model is wrong. Downloads happen here, once."""
    by_data = {(cell.task, cell.settings.data, cell.test_data): cell for cell in cells}
    for cell in by_data.values():
        task = find_task(cell.task, cell.settings)
        make_splits(task, cell.settings.changed({"examples": 1}))
        held_out_tests(task, cell.test_data)
    by_code = {(cell.settings.model, cell.settings.positions): cell.settings for cell in cells}
    for settings in by_code.values():
        build_model(settings, RESERVED + 1, UserCode.among(settings.model_dump()))


def _run(
    jobs: Sequence[Job], devices: Sequence[str], slurm: Mapping[str, str], log: Console
) -> int:
    estimate = Estimate(jobs, devices)
    where = "Slurm" if slurm else ", ".join(dict.fromkeys(devices))
    log.print(
        f"{len(jobs):,} to run, {len(devices)} at a time on {where}: "
        f"roughly {duration(estimate.seconds_left())}"
    )
    failed: list[bool] = []

    def report(job: Job, seconds: float, cause: str | None) -> None:
        failed.append(cause is not None)
        estimate.finish(job, None if cause else seconds)
        ending = f"failed: {cause} (see {job.log})" if cause else f"took {duration(seconds)}"
        if left := estimate.seconds_left():
            ending += f"; roughly {duration(left)} left"
        log.print(printable(f"[{len(failed)}/{len(jobs)}] {job.folder.name} {ending}"))

    # The longest first, so that no place waits long for another at the end.
    jobs = sorted(jobs, key=estimate.seconds_of, reverse=True)
    try:
        if slurm:
            submit_jobs(jobs, slurm, len(devices), estimate.seconds_of(jobs[0]), report)
        else:
            run_jobs(jobs, devices, report)
    except (KeyboardInterrupt, SystemExit):
        log.print("stopped; the same command continues from here")
        raise
    return sum(failed)
