"""A user's task, given as pairs or traces, in a file or a list."""

from dataclasses import dataclass, field
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.notation import listed
from iterdec.core.notes import note
from iterdec.core.settings import IN_PYTHON, Overrides, Settings
from iterdec.core.steps import FeedbackRule, Scheme, direct
from iterdec.core.task import Task
from iterdec.files import conllu, memory
from iterdec.files.memory import Rows
from iterdec.files.pairs import layout_of, read_examples
from iterdec.files.sheets import format_of
from iterdec.files.spacing import Spacing
from iterdec.files.tables import COLUMNS


@dataclass(frozen=True)
class FileTask(Task):
    """Its `settings` name the columns that the file's format chose."""

    spacing: Spacing = field(default_factory=Spacing)


def file_schemes(feedback: FeedbackRule) -> dict[str, Scheme]:
    steps = Scheme(feedback=feedback, outputs=lambda example: example.outputs)
    return {"steps": steps, "direct": direct()}


def file_task(data: Path | Rows, settings: Settings) -> Task:
    columns = _usual_columns(data, settings) if isinstance(data, Path) else {}
    layout, spacing = layout_of(settings.changed(columns)), Spacing()
    if isinstance(data, Path):
        name, examples = data.name, read_examples(data, layout, spacing)
    else:
        name, examples = IN_PYTHON, memory.listed_examples(data, layout, spacing)
    schemes = file_schemes(layout.feedback)
    if not examples[0].outputs:
        if (settings.feedback, settings.joiner) != ("rewrite", ""):
            raise InputError(
                f"{name}: holds pairs, which have no steps; omit --feedback and --joiner"
            )
        del schemes["steps"]
    return FileTask(
        name=name,
        summary="a file of examples",
        schemes=schemes,
        train=examples,
        holds_out_tests=True,
        settings=columns,
        kind="file",
        spacing=spacing,
    )


def _usual_columns(path: Path, settings: Settings) -> Overrides:
    """A treebank is for learning lemmas, as far as the user names no columns."""
    if settings.start_from or format_of(path) != conllu.SUFFIX:
        return {}
    usual = {"source_column": "form", "target_column": "lemma"}
    columns: dict[str, str | tuple[str, ...]] = {
        name: one for name, one in usual.items() if getattr(settings, name) in COLUMNS
    }
    if columns == usual and not settings.feature_column:
        columns["feature_column"] = "upos", "feats"
    if columns:
        flags = (
            f"--{name.replace('_', '-')} {one}" for name in columns for one in listed(columns[name])
        )
        note(f"{path} is read with {' '.join(flags)}; to choose other columns, pass those flags")
    return columns
