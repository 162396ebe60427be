"""A user's task, given as pairs or traces, in a file or a list."""

from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.settings import IN_PYTHON, Settings
from iterdec.core.steps import FeedbackRule, Scheme, direct
from iterdec.core.task import Task
from iterdec.files import memory
from iterdec.files.memory import Rows
from iterdec.files.pairs import layout_of, read_examples

SETTINGS = {"radius": 8}
"""Users' text is often laid out by position, as dates are, so attention tells more of it apart."""


def file_schemes(feedback: FeedbackRule) -> dict[str, Scheme]:
    steps = Scheme(feedback=feedback, outputs=lambda example: example.outputs)
    return {"steps": steps, "direct": direct()}


def file_task(data: Path | Rows, settings: Settings) -> Task:
    layout = layout_of(settings)
    if isinstance(data, Path):
        name, examples = data.name, read_examples(data, layout)
    else:
        name, examples = IN_PYTHON, memory.listed_examples(data, layout)
    schemes = file_schemes(layout.feedback)
    if not examples[0].outputs:
        if (settings.feedback, settings.joiner) != ("rewrite", ""):
            raise InputError(
                f"{name}: holds pairs, which have no steps; omit --feedback and --joiner"
            )
        del schemes["steps"]
    return Task(
        name=name,
        summary="a file of examples",
        schemes=schemes,
        train=examples,
        holds_out_tests=True,
        settings=SETTINGS,
        kind="file",
    )
