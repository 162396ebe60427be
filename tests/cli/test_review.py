import csv
import json
from dataclasses import asdict
from itertools import count, islice

import pandas as pd
import pytest

import iterdec
from iterdec.cli.display import _compared

PAIRS = [(f"{a}-{b}", f"{b}.{a}") for a in range(11, 99, 7) for b in range(13, 99, 11)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    frame, out = pd.DataFrame(PAIRS, columns=["old", "new"]), tmp_path_factory.mktemp("run")
    settings = {"source_column": "old", "target_column": "new", "updates": 120, "width": 24}
    return iterdec.train(
        frame[20:], out, valid=frame[:10], test=frame[10:20], quiet=True, **settings
    )


def test_frames_serve_to_validate_to_test_and_as_sources(run):
    assert run.evaluate().tests["test"].examples == 10
    assert run.evaluate().origin.training_examples == len(PAIRS) - 20
    assert run.predict(pd.DataFrame({"id": [1], "old": ["35-46"]})) == ["46.35"]


def test_results_stream_and_are_what_the_command_prints(run, cli):
    [first] = islice(run.results(f"{10 + n % 80}-46" for n in count(25)), 1)
    assert (first.answer, first.steps, first.unfamiliar) == ("46.35", ["46.35"], False)
    assert 0.5 < first.reliability <= 1
    printed = json.loads(cli("predict", run.path, "--json", stdin=b"35-46\n").out)
    assert printed == {"source": "35-46", **asdict(next(run.results(["35-46"])))}


def test_a_review_sheet_keeps_an_unsure_guess_and_flags_a_new_format(run, cli, tmp_path):
    (table := tmp_path / "in.csv").write_text("old\n35-46\n2020/1\n")
    flags = "--out", tmp_path / "out.csv", "--details", "--min-confidence", 1
    assert cli("predict", run.path, table, *flags).status == 0
    usual, other = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (usual["answer"], usual["status"], usual["unfamiliar"]) == ("46.35", "unsure", "false")
    assert other["unfamiliar"] == "true"


def test_a_run_of_release_1_has_no_reliability_to_give(pcfg_run):
    [one] = iterdec.load(pcfg_run).results(["copy A1"])
    assert (one.status, one.reliability, one.unfamiliar) == ("halted", None, None)


def test_a_long_wrong_answer_is_marked_where_it_differs():
    (_, gold), (_, answer), (_, mark) = _compared("a" * 500 + "X" + "b" * 99, "a" * 500 + "Y")
    assert (gold[mark.index("^")], answer[mark.index("^")]) == ("X", "Y")
    assert "character 501" in mark
