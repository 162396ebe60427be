"""What counts as right: any spelling of the text, and any answer that a file lists."""

import json

import pytest

import iterdec
from iterdec.core.steps import END
from iterdec.core.terminal import progress
from iterdec.core.trace import TraceStep
from iterdec.loop.step_model import Proposal
from iterdec.models.search.step_model import NetworkStepModel

WORDS = [f"{first}{second}a" for first in "bcdfg" for second in "lmnr"]


@pytest.fixture
def appending(tmp_path, tiny, monkeypatch):
    """A run on these rows whose model, whatever it learned, adds `ending` to its source."""

    def train(rows, ending):
        def propose(self, requests, search):
            steps = (TraceStep(one.input, (*one.input, *ending, END), 0) for one in requests)
            return [[Proposal(step, True, 0)] for step in steps]

        monkeypatch.setattr(NetworkStepModel, "propose", propose)
        text = "source,target\n" + "".join(f"{source},{target}\n" for source, target in rows)
        (tmp_path / "pairs.csv").write_text(text, "utf-8")
        run = iterdec.train(tmp_path / "pairs.csv", tmp_path / "run", tokens="characters", **tiny)
        (run.path / "known.json.gz").unlink()  # So that the model answers its own rows too.
        return run

    return train


def test_a_letter_and_then_its_accent_is_the_accented_letter(appending, tmp_path, cli):
    run = appending([(word, f"{word[:-1]}á") for word in WORDS], "\u0301")
    result = run.evaluate(tmp_path / "pairs.csv").tests["test"]
    assert (result.correct, result.single_steps.correct) == (20, 20)
    assert run.predict(["bla"]) == ["blá"]
    assert run.trace("bla").answer == ("b", "l", "á")
    printed = json.loads(cli("predict", run.path, "--json", stdin=b"bla").out)
    assert (printed["answer"], printed["steps"]) == ("blá", ["blá"])
    assert json.loads((run.path / "metrics.jsonl").read_text())["valid_exact_match"] == 1


@pytest.mark.parametrize(("ending", "share"), [("s", 1), ("z", 1), ("x", 0)])
def test_any_listed_answer_of_a_held_out_source_is_right(appending, tmp_path, cli, ending, share):
    run = appending([(word, word + last) for word in WORDS for last in "ssz"], ending)
    held_out = run.evaluate().tests["test"]
    assert (held_out.examples, held_out.exact_match, held_out.any_answer) == (20, share, None)
    assert held_out.single_steps.exact_match == share
    by_row = run.evaluate(tmp_path / "pairs.csv").tests["test"]
    assert (by_row.examples, by_row.correct) == (60, 20 * "ssz".count(ending))
    assert (by_row.any_answer.examples, by_row.any_answer.exact_match) == (20, share)
    assert "any listed answer" in cli("eval", run.path, "--test", tmp_path / "pairs.csv").out


@pytest.mark.parametrize("quiet", [False, True])
def test_a_quiet_evaluation_shows_no_progress(pcfg_run, monkeypatch, quiet):
    logs = []

    def recorded(log, *rest):
        logs.append(log)
        return progress(log, *rest)

    monkeypatch.setattr("iterdec.evaluation.evaluate.progress", recorded)
    iterdec.load(pcfg_run).evaluate([("copy A1", "A1")], max_steps=2, quiet=quiet)
    assert [log.quiet for log in logs] == [quiet]
