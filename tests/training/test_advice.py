"""What `eval` and the report say to do next. The command that they give must run as it is."""

import json
import shlex
from dataclasses import replace

import pytest

import iterdec
from iterdec.files.writing import write_pairs
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Metrics
from iterdec.training.advice import _was_improving

ROWS = [(f"{a}{b}", "yes") for a in "abcdefgh" for b in "abcdefgh"]
TINY = {"model": "span", "tokens": "characters", "width": 8, "layers": 1, "quiet": True}
FLAGS = ("--max-steps", 1, "--max-length", 4)


@pytest.mark.parametrize("budget", [{"updates": 2}, {"seconds": 0.001}])
def test_a_model_that_fails_on_its_own_rows_gets_a_command(cli, tmp_path, budget):
    write_pairs(file := tmp_path / "my rows.csv", ROWS)
    iterdec.train(file, out := tmp_path / "my run", learning_rate=1e-9, **budget, **TINY)
    updates = RunFolder(out).read_manifest().updates
    text = cli("eval", out, *FLAGS).out
    assert "fails on its own training rows" in text
    assert "error rate by token" in text
    assert "look up or else copy: 0.00%" in text
    cli("report", out, "--out", page := tmp_path / "a.html", *FLAGS)
    html = page.read_text("utf-8")
    assert ("fails on its own" in html, "--resume" in html) == (True, True)
    assert str(tmp_path) not in html
    assert cli(*shlex.split(text.partition("to train on: iterdec ")[2])).status == 0
    assert RunFolder(out).read_manifest().updates == 4 * updates


def test_rows_from_python_get_a_call(tmp_path):
    run = iterdec.train(ROWS[4:], tmp_path, test=ROWS[:4], updates=1, **TINY)
    command = run.evaluate(max_length=4).advice.command
    run = eval(command, {"iterdec": iterdec, "rows": ROWS[4:], "test": ROWS[:4]})
    assert run.evaluate(max_length=4).origin.updates == 4


def test_a_model_that_has_learned_needs_nothing_unless_it_is_unfinished(cli, tmp_path):
    iterdec.train(ROWS, tmp_path, updates=40, warmup=2, learning_rate=0.02, **TINY)
    assert json.loads(cli("eval", tmp_path, "--json").out)["advice"] is None
    folder = RunFolder(tmp_path)
    folder.write_manifest(replace(folder.read_manifest(), finished=False))
    assert iterdec.load(tmp_path).evaluate().advice.reasons == ["training is unfinished"]


@pytest.mark.parametrize(
    ("scores", "improving"),
    [
        ([0.1, 0.3, 0.5, 0.6], True),
        ([0.1, 0.6, 0.5, 0.6], False),
        ([0.1, 0.3, 0.5, 1.0], False),
        ([0.5], False),
        ([], False),
    ],
)
def test_a_model_was_improving_if_its_last_quarter_gained(scores, improving):
    history = [Metrics(100 * at, 0, 0, 0, score) for at, score in enumerate(scores, 1)]
    assert bool(_was_improving(history)) == improving
