"""Measure the cells that a folder does not hold yet."""

import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import loky
import torch
from boltons.iterutils import bucketize
from rich.console import Console

from iterdec.core.errors import InputError
from iterdec.core.terminal import printable, progress_bar
from iterdec.core.vocabulary import RESERVED
from iterdec.experiments.cells import Cell, MadeFile
from iterdec.experiments.jobs import Job, OnEnd, run_jobs
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import read_records
from iterdec.models.build import build_model
from iterdec.models.user_code import UserCode
from iterdec.tasks import find_task
from iterdec.tasks.splits import held_out_tests, make_splits

Launch = Callable[[Sequence[Job], Sequence[str], OnEnd], None]


def measure_missing(
    plan: Plan,
    only: Sequence[str],
    out: Path,
    at_once: int | None,
    log: Console,
    slurm: Sequence[str] = (),
) -> int:
    """Write a file for each cell that has none, and count the runs that failed.

    With any options for sbatch in `slurm`, the runs go to the cluster.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: a file, not a folder; choose another --out")
    cells, places = plan.cells(only), find_places(at_once)
    launch: Launch = run_jobs
    if slurm:
        from iterdec.experiments.slurm import parse_options, submit_jobs  # It needs an extra.

        launch = partial(submit_jobs, parse_options(slurm))
        places = ["Slurm"] * (at_once or len(cells))
    records = read_records(out, plan.definitions())
    missing = [cell for cell in cells if cell.definition not in records]
    log.print(f"{len(cells) - len(missing):,} of {len(cells):,} cells are measured already")
    if plan.offline and any(cell.reads_official_files for cell in missing):
        log.print("this budget downloads nothing; pass --data for cells that need official files")
        missing = [cell for cell in missing if not cell.reads_official_files]
    if not missing:
        return 0
    missing = _with_files(missing, out / "runs" / "data", plan.root)
    _check(missing)
    by_run = bucketize(missing, lambda cell: cell.definition.run_name)
    jobs = [Job(shared, out) for shared in by_run.values()]
    return _run(launch, jobs, places[: len(jobs)], log)


def find_places(at_once: int | None) -> list[str]:
    """A device for each job that may run at the same time."""
    if at_once is not None and not 1 <= at_once <= 1024:
        raise InputError(f"the number of jobs must be from 1 to 1,024, not {at_once}")
    if torch.cuda.is_available():
        gpus = torch.cuda.device_count()
        return [f"cuda:{place % gpus}" for place in range(at_once or gpus)]
    return ["cpu"] * (at_once or loky.cpu_count())


def _with_files(cells: Sequence[Cell], folder: Path, root: Path | None) -> list[Cell]:
    """The cells with a path in place of each file that is made on the spot."""

    @cache
    def write(file: MadeFile, seed: int) -> str:
        file.write(path := folder.absolute() / f"seed{seed}" / file.name, seed, root)
        return str(path)

    return [cell.placed(write) for cell in cells]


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


def _run(launch: Launch, jobs: Sequence[Job], places: Sequence[str], log: Console) -> int:
    where = ", ".join(dict.fromkeys(places))
    log.print(f"{len(jobs):,} to run, {len(places)} at a time on {where}")
    failed: list[bool] = []
    bar = progress_bar(log)
    bar.speed_estimate_period = math.inf  # Runs end minutes apart, so none may be forgotten.
    line = bar.add_task("measuring", total=sum(map(_work, jobs)))
    bar.advance(line, 0)  # The pace is timed from here.

    def report(job: Job, seconds: float, cause: str | None) -> None:
        failed.append(cause is not None)
        bar.advance(line, _work(job))
        took = timedelta(seconds=round(seconds))
        ending = f"failed: {cause} (see {job.log})" if cause else f"took {took}"
        if left := bar.tasks[0].time_remaining:
            ending += f"; roughly {timedelta(seconds=left)} left"
        log.print(printable(f"[{len(failed)}/{len(jobs)}] {job.folder.name} {ending}"))

    # The longest first, so that no place waits long for another at the end.
    jobs = sorted(jobs, key=_work, reverse=True)
    try:
        with bar:
            launch(jobs, places, report)
    except (KeyboardInterrupt, SystemExit):
        log.print("stopped; the same command continues from here")
        raise
    return sum(failed)


def _work(job: Job) -> int:
    """Roughly in proportion to its time."""
    settings = job.cells[0].settings
    return settings.layers * (settings.updates or 1)
