import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import iterdec
from iterdec.evaluation.confidence import Kept, auroc, judge_confidence

some = st.lists(st.sampled_from([0, 0.2, 0.5, 0.9, 1]), min_size=1, max_size=8)


@settings(derandomize=True, deadline=None)
@given(some, some)
def test_auroc_is_the_share_of_pairs_in_the_right_order(right, wrong):
    wins = [(good > bad) + (good == bad) / 2 for good in right for bad in wrong]
    assert auroc(right, wrong) == pytest.approx(sum(wins) / len(wins))


def test_a_threshold_keeps_what_reaches_it():
    found = judge_confidence([0.9, 0.995, 0.3], [0.6])
    assert found.thresholds[:3] == [Kept(0.5, 3, 2), Kept(0.9, 2, 2), Kept(0.99, 1, 1)]
    assert judge_confidence([0.9], []).auroc is None


def test_only_an_answer_has_confidence(pcfg_run):
    run = iterdec.load(pcfg_run)
    trace = run.trace("copy copy A1 B2")
    assert trace.confidence == pytest.approx(math.prod(math.exp(one.score) for one in trace.steps))
    assert run.trace("copy copy A1 B2", max_steps=1).confidence == 0


def test_eval_judges_the_traces_that_halted(cli, pcfg_run, tmp_path):
    (path := tmp_path / "test.tsv").write_text(
        "copy A1 B2\tA1 B2\necho A1 B2\tno\ncopy copy A1\tA1"
    )
    flags = ["eval", pcfg_run, "--test", path, "--max-steps", 1]
    confidence = json.loads(cli(*flags, "--json").out)["tests"]["test"]["confidence"]
    assert confidence["thresholds"][0] == {"threshold": 0.5, "examples": 2, "correct": 1}
    assert "at least 0.5    2 answers, 1 wrong" in cli(*flags).out


def test_predict_withholds_an_answer_below_the_threshold(cli, pcfg_run):
    stdin = b"copy A1 B2\nreverse swap_first_last shift echo A1\n"
    lines = map(json.loads, cli("predict", pcfg_run, "--json", stdin=stdin).out.splitlines())
    sure, unsure = (line["confidence"] for line in lines)
    assert sure > unsure > 0
    flags = ["predict", pcfg_run, "--min-confidence", (sure + unsure) / 2]
    status, out, err = cli(*flags, stdin=stdin)
    assert (status, out) == (0, "A1 B2\n\n")
    assert "line 2: no answer: the model is not sure enough" in err
    assert cli(*flags, "--nbest", 2, "--max-length", 8, stdin=b"copy A1 B2").out == "A1 B2\n"
    last = json.loads(cli(*flags, "--json", stdin=stdin).out.splitlines()[1])
    assert (last["status"], last["answer"], last["confidence"]) == ("unsure", "", unsure)


@pytest.mark.parametrize("threshold", ["1.5", "nan", "99"])
def test_a_threshold_is_a_probability(cli, pcfg_run, threshold):
    status, _, err = cli("predict", pcfg_run, "--min-confidence", threshold)
    assert (status, "from 0 to 1" in err) == (2, True)
