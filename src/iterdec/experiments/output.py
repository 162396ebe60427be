"""Write an experiment's table and plot from the cells in a folder."""

from contextlib import ExitStack
from pathlib import Path

from iterdec.experiments.formats import as_csv, as_latex, as_markdown
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Records
from iterdec.experiments.tables import make_table
from iterdec.files.atomic import replacing
from iterdec.runs.guard import guarding


def write_output(plan: Plan, records: Records, out: Path) -> list[Path]:
    """The files that were written, with the Markdown first."""
    table = make_table(plan, records)
    formats = {"md": as_markdown, "csv": as_csv, "tex": as_latex}
    contents = {suffix: spell(table).encode() for suffix, spell in formats.items()}
    if plan.experiment.has_plot:
        from iterdec.experiments.figures import as_image, draw  # Slow to import.

        figure = draw(plan, records)
        contents |= {suffix: as_image(figure, suffix) for suffix in ("png", "pdf")}
    paths = [out / f"{plan.experiment.name}-{plan.budget}.{suffix}" for suffix in contents]
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(guarding(path, {one for c in plan.cells() for one in c.inputs}))
        files = stack.enter_context(replacing(*paths))
        for file, content in zip(files, contents.values(), strict=True):
            file.write(content)
    return paths
