"""The `reproduce` command. Its docstring and arguments are its help."""

from pathlib import Path
from typing import Literal

from iterdec.cli.loading import Repeated, Switch
from iterdec.core.errors import TrainingError
from iterdec.core.terminal import console, printable


def reproduce(
    experiment: str,
    /,
    out: str,
    budget: Literal["smoke", "cpu", "converged", "paper"] = "cpu",
    seeds: int | None = None,
    jobs: int | None = None,
    data: str | None = None,
    official_training: Switch = False,
    only: Repeated = (),
    tables_only: Switch = False,
    slurm: Repeated = (),
) -> None:
    """Measure a table of the paper's or of ours, or your own grid. Run it again to resume.

    Args:
        experiment: table1 to table6, figure4, figure5, rnn, order, depth, accuracy, length,
            language, cases, confidence, a grid's .toml file, or FILE.py:NAME for one of those in
            a clone's benchmarks/experiments/.
        out: The folder for the tables, the measured cells and the runs.
        budget: Seconds a cell, as a check; minutes, with a smaller model; up to an hour, with the
            paper's model and a faster optimiser; or the paper's recipe.
        seeds: How many seeds, from 0; by default as many as the table or the budget has.
        jobs: Cells to run at once; by default one for each GPU, or else for each core.
        data: A folder with the official files in pcfg/, cfq/, scan/ and cogs/, to download nothing.
        official_training: Train on official files also where a task can generate its examples.
        only: Measure only the cells with these labels, as in iterative,productivity. May repeat.
        tables_only: Measure nothing, and write the tables from the cells that are there.
        slurm: Send the cells to Slurm, with an option of sbatch such as partition=gpu. May repeat.
    """
    # These are slow to import, and only the engine needs torch.
    from iterdec.experiments.output import write_output
    from iterdec.experiments.plan import make_plan
    from iterdec.experiments.records import read_records
    from iterdec.experiments.spreads import missed_targets

    root, log = None if data is None else Path(data), console(stderr=True)
    plan = make_plan(experiment, budget, seeds, root, official_training)
    failures = 0
    plan.cells(only)  # A wrong label is refused even where nothing is measured.
    if not tables_only:
        from iterdec.experiments.engine import measure_missing

        failures = measure_missing(plan, only, Path(out), jobs, log, slurm)
    records = read_records(Path(out), plan.definitions())
    paths = write_output(plan, records, Path(out))
    print(paths[0].read_text("utf-8"), end="")
    log.print(printable(f"wrote {', '.join(path.name for path in paths)} to {out}"))
    if failures:
        raise TrainingError(f"{failures:,} of the runs failed; the same command tries them again")
    if not only and (missed := list(missed_targets(plan, records, unmeasured=True))):
        raise TrainingError(f"missed its target: {'; '.join(missed)}")
