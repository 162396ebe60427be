"""Measure a cell that only counts its data."""

from iterdec.core.version import __version__
from iterdec.core.vocabulary import Vocabulary
from iterdec.experiments.cells import Cell
from iterdec.experiments.records import Counts, Record
from iterdec.tasks import find_task
from iterdec.tasks.official import read_official
from iterdec.tasks.splits import data_for, held_out_tests, make_splits


def count(cell: Cell) -> Record:
    task = find_task(cell.task, cell.settings)
    scheme = task.scheme(cell.settings.scheme)
    if data := data_for(task, cell.settings.data):  # Whole, with nothing taken out for validation.
        examples = read_official(task, data, None)
    else:
        examples = make_splits(task, cell.settings).train
    vocabulary, steps = Vocabulary(), 0
    for example in examples:
        for step in scheme.gold_steps(example):
            vocabulary.add(step.input + step.output)
            steps += 1
    tests = {name: len(test) for name, test in held_out_tests(task, cell.test_data).items()}
    return Record(
        cell.definition, __version__, Counts(len(examples), steps, len(vocabulary), tests)
    )
