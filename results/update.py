"""Rewrite every table in results/ and in the manual from the measured cells: `make results`."""

import json
import math
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from iterdec.experiments.experiment import Entry, Experiment, Style
from iterdec.experiments.figures import as_image, draw
from iterdec.experiments.formats import as_markdown, markdown_body
from iterdec.experiments.named.defaults import LANGUAGE, LANGUAGE_SEEDS, SEEDS, accuracy
from iterdec.experiments.named.paper import PUBLISHED_CARTESIAN, PUBLISHED_CFQ, PUBLISHED_PCFG
from iterdec.experiments.plan import Plan, make_plan
from iterdec.experiments.records import read_records
from iterdec.experiments.spreads import NOT_RUN, spread_of
from iterdec.experiments.tables import make_table

RESULTS = Path("results")
PAGES = (Path("README.md"), *sorted(Path("docs").glob("*.md")))
MARKED = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end of table -->)", re.DOTALL)
COSTS = ("updates", "training, s", "the winner's, s", "peak MB", "rows")
"""Columns that the manual leaves to the full tables."""
IN_BENCHMARKS = {
    **{path.stem: str(path) for path in Path("benchmarks/grids").glob("*.toml")},
    **{
        name: f"benchmarks/experiments/{name.replace('-', '_')}.py:experiment"
        for name in (
            "discovery",
            "hidden-steps",
            "other-kinds",
            "own-tasks",
            "real-files",
            "small-data",
        )
    },
}

PCFG_ROWS = {  # The split, and its place in the published table.
    "PCFG productivity: trained on up to 8 operations, tested on 9 to 35": ("productivity", 1),
    "PCFG systematicity: pairs of operations never seen together": ("systematicity", 2),
    "PCFG random": ("random", 0),
}
CARTESIAN_ROW = "Cartesian product: trained on up to 5 by 5, tested on 6 by 6"
LANGUAGE_ROWS = {
    "cfq/mcd1": "CFQ MCD1 (the paper: {1:.1f} in steps, {0:.1f} in one)".format(
        *(test for _, test in PUBLISHED_CFQ.values())
    ),
    "scan/length": "SCAN length",
    "scan/addprim_jump": "SCAN add-jump, with made-up verbs added",
    "cogs": "COGS gen, with augmentation",
}
SMALL_ROWS = {
    "inflection 100": "inflection from 100 rows, mean of 5 languages",
    "inflection 1000": "from 1,000 rows",
    "inflection 10000": "German from 10,000 rows",
    "G2P 800": "pronunciation from 800 rows, mean of 5 languages",
    "strings 5": "names and phone numbers from 5 rows, mean of 10 tasks",
    "formats 20": "camelCase to snake_case from 20 rows",
    "formats 50": "dates in 8 formats from 50 rows",
}
BESIDE = {"cmudict": "CMUdict", "translit-hindi": "Hindi"}
BESIDE_COLUMNS = {
    "dev": ("dev", ".1f"),
    "test": ("test", ".1f"),
    "training, CPU s": ("cpu_seconds", ".0f"),
    "peak MB": ("peak_mb", ",.0f"),
    "model, MB": ("model_mb", ".1f"),
    "answering, s": ("answering_seconds", ".1f"),
}


def beside_the_paper(label: str, ours: Entry, published: dict[str, float]) -> Iterator[Entry]:
    """`published` has a figure for each of the paper's models."""
    entry = replace(ours, row=(label,), style=Style(min, 1, "nothing"))
    for column, seq2seq in ("the paper's best seq2seq", True), ("its best iterative", False):
        best = max(figure for name, figure in published.items() if ("seq2seq" in name) == seq2seq)
        yield replace(entry, column=column, read=lambda _, best=best: best)
    yield replace(entry, column="iterdec", style=Style(min, 2, "nothing"))


def headline() -> Iterator[Entry]:
    for label, (split, place) in PCFG_ROWS.items():
        published = {" ".join(name): row[place][1] for name, row in PUBLISHED_PCFG.items()}
        yield from beside_the_paper(
            label, accuracy(f"pcfg/{split}", "rightmost", "test"), published
        )
    published = {name: row[-1] for name, row in PUBLISHED_CARTESIAN.items()}
    yield from beside_the_paper(
        CARTESIAN_ROW, accuracy("cartesian", "token-short", "6x6"), published
    )


def headline_language() -> Iterator[Entry]:
    for entry in LANGUAGE:
        task, scheme, variant = entry.row
        if task in LANGUAGE_ROWS and "brief" not in variant:
            column = "one step" if scheme.startswith("direct") else "in steps"
            column += ", not augmented" * (variant == "not augmented")
            row, style = (LANGUAGE_ROWS[task],), Style(fmean, 1, "nothing")
            yield replace(entry, row=row, column=column, style=style, target=None)


HEADLINES = {
    "headline": (headline, SEEDS),
    "headline-language": (headline_language, LANGUAGE_SEEDS),
}


def small_data() -> str:
    """Each kind of data's mean over its files, which no single cell holds."""
    plan = make_plan(IN_BENCHMARKS["small-data"])
    records = read_records(RESULTS / "small-data", plan.definitions())
    ours, published = defaultdict(list), defaultdict(list)
    for entry, cells in plan.entries:
        ours[entry.row[0], entry.column] += spread_of(entry, cells, records).values or [math.nan]
        published[entry.row[0], entry.column] += filter(None, [entry.published])

    def mean(data: str, column: str) -> str:
        if not (values := ours[data, column]):
            return ""
        beside = f" ({fmean(known):.1f})" if (known := published[data, column]) else ""
        return f"{fmean(values):.1f}".replace("nan", NOT_RUN) + beside

    columns = "one model", "5 models"
    rows = [[label, *(mean(data, one) for one in columns)] for data, label in SMALL_ROWS.items()]
    note = "In brackets, published figures. All are of ensembles, except the first."
    return markdown_body([["data", *columns], *rows], [note])


def measured_beside() -> Iterator[tuple[str, list[dict]]]:
    for path in sorted((RESULTS / "beside-others").glob("*.json")):
        yield BESIDE[path.stem], json.loads(path.read_text())["rows"]


def beside_others() -> str:
    rows = [
        [title, f"{row['tool']}, {row['budget']}"]
        + [format(row[key], spec) for key, spec in BESIDE_COLUMNS.values()]
        for title, own in measured_beside()
        for row in own
    ]
    return markdown_body([["file", "tool", *BESIDE_COLUMNS], *rows], [])


def draw_beside_others() -> Figure:
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    for (title, rows), axes in zip(measured_beside(), figure.subplots(1, 2), strict=True):
        for tool, style in ("iterdec", "o-"), ("Phonetisaurus", "s"), ("yoyodyne", "^"):
            own = [row for row in rows if row["tool"] == tool and "ONNX" not in row["budget"]]
            axes.plot(
                *([row[key] for row in own] for key in ("cpu_seconds", "test")), style, label=tool
            )
        axes.set(title=title, xlabel="training, CPU seconds", xlim=(0, None))
        axes.margins(y=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("exact match on the test file, %")
    figure.axes[0].legend(frameon=False, loc="lower left")
    return figure


def committed_tables() -> Iterator[tuple[Path, Plan]]:
    """Each table's Markdown file, whose name tells the experiment and the budget."""
    for path in sorted(RESULTS.glob("*/*.md")):
        name, _, budget = path.stem.rpartition("-")
        yield path, make_plan(IN_BENCHMARKS.get(name, name), budget)


def manual_table(name: str) -> str:
    if name == "headline-small-data":
        return small_data()
    if name == "beside-others":
        return beside_others()
    if name in HEADLINES:
        entries, seeds = HEADLINES[name]
        experiment = Experiment(name, "", ("test",), list(entries()), seeds=seeds)
        folder = RESULTS / "defaults"
    else:
        experiment = IN_BENCHMARKS.get(name, name)
        [folder] = [path.parent for path in RESULTS.glob(f"*/{name}-cpu.md")]
    plan = make_plan(experiment)
    records = read_records(folder, plan.definitions())
    rows = make_table(plan, records).rows
    shown = [at for at, heading in enumerate(rows[0]) if heading not in COSTS]
    return markdown_body([[row[at] for at in shown] for row in rows], [])


def filled(page: Path) -> str:
    text = page.read_text("utf-8")
    return MARKED.sub(lambda found: found[1] + manual_table(found[2]) + found[3], text)


if __name__ == "__main__":
    for path, plan in committed_tables():
        records = read_records(path.parent, plan.definitions())
        path.write_text(as_markdown(make_table(plan, records)), "utf-8")
        if plan.experiment.has_plot:
            path.with_suffix(".png").write_bytes(as_image(draw(plan, records), "png"))
    for page in PAGES:
        page.write_text(filled(page), "utf-8")
    shutil.copyfile(RESULTS / "defaults" / "length-cpu.png", "docs/images/length.png")
    Path("docs/images/beside-others.png").write_bytes(as_image(draw_beside_others(), "png"))
