"""A task's examples as files, for other toolkits."""

from itertools import starmap
from pathlib import Path
from typing import Literal

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.notation import Notation
from iterdec.core.settings import Settings
from iterdec.core.steps import Example, Reformatted, Scheme, Step, without_end
from iterdec.core.task import DISCOVERED, NOT_YET_FOUND, Task
from iterdec.files.writing import write_pairs, write_traces
from iterdec.tasks.splits import make_splits, named_tests

Form = Literal["pairs", "traces", "steps"]


def export(task: Task, settings: Settings, split: str, form: Form, path: Path) -> int:
    """Write one split, as `train` and `eval` make it, and return how many lines it has."""
    if settings.scheme == DISCOVERED and form != "pairs":
        raise InputError(NOT_YET_FOUND)
    rows = [row for one in _examples(task, settings, split) for row in (*one.alternatives, one)]
    return write_examples(rows, task.scheme(settings.scheme), settings.notation, form, path)


def write_examples(
    examples: list[Example], scheme: Scheme, notation: Notation, form: Form, path: Path
) -> int:
    read, text = notation.spell_source, notation.spell_answer
    if form == "pairs":
        return write_pairs(path, ((read(one.source), text(one.answer)) for one in examples))
    golds = ((one, scheme.gold_steps(one)) for one in examples)
    if form == "steps":
        pairs = ((read(step.input), text(step.output)) for _, steps in golds for step in steps)
        return write_pairs(path, pairs)

    def trace(example: Example, steps: list[Step]) -> tuple[str, list[str], str]:
        source, answer, feedback = example.source, example.answer, scheme.feedback
        outputs = [without_end(step.output) for step in steps]
        if isinstance(feedback, Reformatted):  # A file's steps must lead to its answer as they are.
            source, answer = feedback.prepare(source), feedback.inner.answer(outputs)
        return read(source), list(map(text, outputs)), text(answer)

    return write_traces(path, starmap(trace, golds))


def _examples(task: Task, settings: Settings, split: str) -> list[Example]:
    is_own_test = split == "test" and (settings.hold_out != "random" or settings.grouped)
    if split in ("train", "valid") or is_own_test:
        splits = make_splits(task, settings)
        parts = {"train": splits.train, **splits.tests}
        if not splits.validates_on_train:
            parts["valid"] = splits.valid
        if split not in parts:
            raise InputError(
                f"{task.name}: every row is for training, so none is left for {split}; "
                "export each split with --hold-out random"
            )
        return parts[split]
    tests = named_tests(task, settings.data, [split] if split in task.harder else [])
    if split not in tests:
        raise unknown_name("split", split, ["train", "valid", *tests, *task.harder])
    return tests[split]
