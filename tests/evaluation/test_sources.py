"""Sources that were trained on, that have several answers, or whose answer is a guess."""

import json
import re
from dataclasses import replace

import pytest

import iterdec
from iterdec.core.steps import END
from iterdec.core.trace import TraceStep
from iterdec.loop.predictor import Predictor
from iterdec.loop.step_model import Proposal
from iterdec.models.search.step_model import NetworkStepModel

WORDS = [f"{first}{second}a" for first in "bcdfg" for second in "lmnr"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """From letters to phones, each word with two pronunciations."""
    rows = [(word, phones) for word in WORDS for phones in ("EH R", "IH R")]
    units = {"tokens": "characters", "target_tokens": "words"}
    tiny = {"width": 16, "layers": 1, "updates": 2, "ensemble": 1, "quiet": True}
    return iterdec.train(rows, tmp_path_factory.mktemp("phones") / "run", **units, **tiny)


@pytest.fixture(autouse=True)
def always_eh_r(monkeypatch):
    def propose(self, requests, search):
        steps = (TraceStep(one.input, ("EH", "R", END), -0.1) for one in requests)
        return [[Proposal(step, True, -0.1)] for step in steps]

    monkeypatch.setattr(NetworkStepModel, "propose", propose)


@pytest.fixture
def tested(run, cli, tmp_path):
    """What a command prints or writes for these test rows."""

    def output(command, rows, *flags):
        path, page = tmp_path / "test.tsv", tmp_path / "report.html"
        path.write_text("source\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in rows))
        flags += ("--test", path) * bool(rows) + ("--out", page) * (command == "report")
        done = cli(command, run.path, *flags)
        assert done.status == 0, done.err
        if command == "eval":
            return done.out
        return " ".join(re.sub("<[^>]*>", "", page.read_text("utf-8")).split())

    return output


def test_seen_and_unseen_sources_are_scored_apart(run, tested):
    rows = [(word, "EH R") for word in WORDS[:8]]
    seen = [row for row in rows if run.evaluate([row]).tests["test"].overlap][:3]
    rows = [*seen, ("ab", "EH R"), ("ac", "R")]
    result = json.loads(tested("eval", rows, "--json"))["tests"]["test"]
    counts = [(result[key]["correct"], result[key]["examples"]) for key in ("seen", "unseen")]
    assert counts == [(3, 3), (1, 2)]
    assert "trained on: 100.00% (3 of 3" in tested("eval", rows)
    assert "unseen sources: 50.00% (1 of 2" in tested("eval", rows)
    assert "also trained on 100.0% 3 of 3 unseen 50.0% 1 of 2" in tested("report", rows)
    result = json.loads(tested("eval", seen, "--json"))["tests"]["test"]
    assert (result["seen"], result["unseen"], result["overlap"]) == (None, None, 3)


def test_the_report_keeps_phones_apart(tested):
    text = tested("report", [("ab", "IH R")])
    assert "model EH R gold IH R" in text.replace("modelEH", "model EH")
    assert not re.search("[EI]HR ", text)


def test_a_listed_answer_is_no_failure(tested):
    rows = [("ab", "IH R"), ("ab", "EH R"), ("ac", "R")]
    text = tested("report", rows)
    assert "1 of 3 examples failed" in text
    assert "any listed answer is right 50.0% 1 of 2" in text
    assert re.findall(r"example (\d) ", tested("eval", rows)) == ["3"]


def test_a_held_out_sources_other_answer_has_no_wrong_step(tested):
    text = tested("report", [])
    assert "No failures" in text
    assert "first wrong" not in text


def test_an_unsure_guess_is_scored(tested, monkeypatch):
    def unsure(*arguments, trace=Predictor.trace):
        return (replace(one, status="unsure") for one in trace(*arguments))

    monkeypatch.setattr(Predictor, "trace", unsure)
    rows = [("ab", "EH R"), ("ac", "R")]
    result = json.loads(tested("eval", rows, "--json"))["tests"]["test"]
    assert (result["correct"], result["confidence"]["thresholds"][0]["examples"]) == (1, 2)
    assert "no answer:" not in tested("report", rows)
