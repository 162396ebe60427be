import csv
import os
from dataclasses import replace

import pytest
import tyro

from iterdec.cli import STYLE
from iterdec.cli.reproduce import reproduce
from iterdec.evaluation.confidence import judge_confidence
from iterdec.experiments.plan import make_plan
from iterdec.experiments.records import (
    Counts,
    Group,
    Mistake,
    Outcome,
    Record,
    Training,
    write_record,
)
from iterdec.tasks import TASKS

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

GRID = """
tasks = ["pairs.tsv"]
models = ["gru", "gru-beam", "broken"]

[settings]
updates = 4
valid-every = 1
width = 8
max-steps = 2
max-length = 8

[model.gru]
model = "rnn"

[model.gru-beam]
model = "rnn"
beam = 2

[model.broken]
model = "broken.py:Broken"
"""

BROKEN = """
from iterdec.models.rnn import RecurrentModel
from iterdec.models.user_code import UserCode

def Broken(vocabulary, settings):
    if vocabulary > 6:  # Passes the check before training, which has a single word.
        raise RuntimeError("out of luck")
    tiny = settings.changed({"width": 4, "layers": 1, "attention": "none"})
    return RecurrentModel(tiny, vocabulary, UserCode())
"""


def run(*arguments):
    tyro.cli(reproduce, args=list(map(str, arguments)), config=STYLE)


def write_grid(folder, text=GRID):
    folder.mkdir(exist_ok=True)
    (folder / "pairs.tsv").write_text("".join(f"a{n} b\tb a{n}\n" for n in range(20)))
    (folder / "broken.py").write_text(BROKEN)
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def definitions(*arguments, only=(), **options):
    return {cell.definition for cell in make_plan(*arguments, **options).cells(only)}


def csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def make_up(out, cell, correct, seconds=12.0):
    """Store a record for a cell, with `correct` of each 100 examples right."""
    mistake = Mistake("echo A1", "A1 A1", "A1", "halted", 1, "A1 A1 [END]", "A1 [END]")
    groups = {2: Group(100, correct, 150), 3: Group(100, correct, 200)}
    cases, confidence = {"easy": (correct, 100)}, judge_confidence([1.0, 0.7], [0.8])
    outcome = Outcome(200, 2 * correct, 0, 0, 0, 0, 1.0, groups, [mistake], cases, confidence)
    names = ("test", "gen", "8 runs", "32 runs", *TASKS["cartesian"].tests)
    tests = dict.fromkeys((*names, *cell.definition.scoring.test_sets), outcome)
    counts = Counts(1000, 5000, 30, dict.fromkeys(tests, 300))
    training = Training("0" * 64, 77, 77, seconds, "an abacus", "0.0", wall_seconds=15.0)
    train = replace(outcome, correct=200)
    write_record(out, Record(cell.definition, "0.0", counts, training, train, tests))
