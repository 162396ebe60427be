"""A run answers the rows of its training file from that file, however poor its network is."""

import csv
import json
from pathlib import Path
from random import Random

import pytest

import iterdec
from iterdec.files.writing import write_pairs
from iterdec.runs.folder import RunFolder

RNG = Random(0)
ROWS = [(f"w{number}", f"{RNG.getrandbits(30):x}") for number in range(60)]
SEVERAL = [("read", "red"), ("read", "reed"), ("read", "reed")]
VALID, TEST = [("v", "valid")], [("t", "test"), ROWS[0], (ROWS[1][0], "other")]
POOR = {"model": "span", "tokens": "characters", "width": 8, "layers": 1, "updates": 1}
LIMITS = {"max_steps": 1, "max_length": 4}
FLAGS = ("--max-steps", 1, "--max-length", 4)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("known")
    return iterdec.train(ROWS + SEVERAL, out, hold_out="random", quiet=True, **POOR)


@pytest.fixture(scope="module")
def beside(tmp_path_factory):
    """With its own validation and test rows."""
    out = tmp_path_factory.mktemp("beside")
    return iterdec.train(ROWS, out, valid=VALID, test=TEST, quiet=True, **POOR)


def known(run, sources):
    results = zip(sources, run.results(sources, **LIMITS), strict=True)
    return {source: one.answer for source, one in results if one.known}


def test_every_row_is_known_even_if_it_was_held_out(run):
    assert known(run, [*dict(ROWS), "read", "new"]) == {**dict(ROWS), "read": "reed"}
    assert run.predict(["w7"]) == ["".join(run.trace("w7").answer)] == [ROWS[7][1]]


def test_the_commands_mark_a_known_answer(run, cli, tmp_path):
    out = cli("predict", run.path, "--json", *FLAGS, stdin=b"w1\nread\nnew\n").out
    one, several, new = map(json.loads, out.splitlines())
    assert [line["known"] for line in (one, several, new)] == [True, True, False]
    assert several["reliability"] < 2 / 3 < 0.9 < one["reliability"] < 1
    (table := tmp_path / "in.csv").write_text("source\nw1\nnew\n")
    cli("predict", run.path, table, "--out", tmp_path / "out.csv", "--details", *FLAGS)
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["known"] for row in rows] == ["true", "false"]
    network, answer = cli("trace", run.path, "read", *FLAGS).out.splitlines()[-2:]
    assert (network.split()[0], answer.split()[:3]) == ("network", ["answer", "reed", "(known"])


def test_held_out_rows_are_scored_by_the_network_alone(run):
    [result] = run.evaluate(**LIMITS).tests.values()
    assert (result.examples, result.correct, result.known, result.baseline.correct) == (6, 0, 0, 0)


def test_a_test_file_is_scored_as_predict_answers_it(run, beside, cli, tmp_path):
    for scores in run.evaluate(TEST, **LIMITS), beside.evaluate(**LIMITS):
        [result] = scores.tests.values()
        assert (result.correct, result.known, result.baseline.correct) == (1, 2, 1)
        assert (result.seen.examples, result.unseen.examples) == (2, 1)
        assert [one.known for one in result.failures] == [False, True]
    assert "the training file disagrees" in cli("eval", beside.path, *FLAGS).out
    cli("report", beside.path, "--out", page := tmp_path / "a.html", *FLAGS)
    assert "the training file disagrees" in page.read_text("utf-8")


def test_no_answer_of_a_validation_or_test_file_is_ever_known(beside, tmp_path):
    later = iterdec.train([("n", "new")], tmp_path, start_from=beside, updates=1, quiet=True)
    assert known(beside, ["v", "t", "w1"]) == {"w1": ROWS[1][1]}
    assert known(later, ["v", "t", "w1", "n"]) == {"w1": ROWS[1][1], "n": "new"}


def test_a_correction_holds_through_later_runs(run, tmp_path):
    for name, rows in ("a", [("read", "red")]), ("b", [("w1", "one")]):
        run = iterdec.train(rows, tmp_path / name, start_from=run, updates=1, quiet=True)
    assert known(run, [*dict(ROWS), "read"]) == {**dict(ROWS), "read": "red", "w1": "one"}
    assert run.evaluate(**LIMITS).tests["test"].known == 0


def test_a_built_in_task_has_no_known_rows(tiny, tmp_path):
    run = iterdec.train("pcfg/random", tmp_path, **tiny)
    assert RunFolder(tmp_path).read_known() is None
    assert {one.baseline for one in run.evaluate(limit=1, **LIMITS).tests.values()} == {None}


def test_the_earlier_rows_that_the_network_forgot_are_listed(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(f"{a}{b}", "x") for a in "abcdefgh" for b in "abcdefgh"]
    quick = POOR | {"updates": 30, "warmup": 2, "learning_rate": 0.02, "quiet": True}
    iterdec.train(rows, "old", hold_out="random", **quick)
    write_pairs(Path("fix.csv"), [(source, "y") for source, _ in rows[:56]])
    train = "train", "fix.csv", "--start-from", "old", "--out"
    assert "gets 0 of 8 earlier rows wrong\n" in cli(*train, "a", "--updates", 1).err
    write_pairs(Path("fix.csv"), [(source, "y") for source, _ in rows[1:]])
    err = cli(*train, "b", "--updates", 12).err
    assert "gets 1 of 1 earlier row wrong, 1 of them newly" in err
    assert err.partition("of them newly")[2].count("'aa' now gives 'y', not 'x'") == 1
    assert iterdec.load("b").predict(["aa"]) == ["x"]


def test_a_correction_in_small_letters_is_one_of_the_row_in_capitals(tmp_path):
    words = ["".join(Random(one).choices("EHLOS", k=5)) for one in range(40)] + ["HOLE", "HELLO"]
    rows = [(word, " ".join(letter + "X" for letter in word)) for word in words]
    settings = {"tokens": "characters", "target_tokens": "words", "model": "tagger", "width": 8}
    brief = {"updates": 1, "quiet": True}
    old = iterdec.train(rows, tmp_path / "old", hold_out="random", **settings, **brief)
    run = iterdec.train([("hello", "OX")], tmp_path / "new", start_from=old, **brief)
    assert run.predict(["hello", "HELLO", "hole"]) == ["OX", "OX", "HX OX LX EX"]


def test_the_network_does_not_overrule_a_known_source_that_is_unsure(cli, run):
    flags = "--nbest", 3, "--min-confidence", 0.9, "--json", *FLAGS
    found = json.loads(cli("predict", run.path, *flags, stdin=b"read").out)
    plain = json.loads(cli("predict", run.path, "--json", *FLAGS, stdin=b"read").out)
    assert [(one["status"], one["answer"]) for one in found["nbest"]] == [("unsure", "")]
    assert found["reliability"] == plain["reliability"] > 0


def test_a_source_may_be_a_row_of_one_cell_and_is_empty_if_it_is_all_spaces(run):
    found = run.results([("read",), "  "], **LIMITS)
    assert [(one.answer, one.status) for one in found] == [("reed", "halted"), ("", "empty")]
