import pytest

import iterdec
from iterdec.core.steps import Example, spell
from iterdec.core.trace import Trace, TraceStep
from iterdec.evaluation.scores import is_right, score_files, wilson_interval
from iterdec.loop.predictor import Predictor
from iterdec.tasks import TASKS
from iterdec.tasks.splits import make_splits


def score(run, tmp_path, rows, **options):
    path = tmp_path / "test.tsv"
    path.write_text("source\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in rows))
    return iterdec.load(run).evaluate(path, **options).tests["test"]


@pytest.mark.parametrize(
    ("correct", "total", "interval"),
    [(8, 10, (0.4902, 0.9433)), (0, 10, (0, 0.2775)), (100, 100, (0.9630, 1))],
)
def test_wilsons_interval(correct, total, interval):
    assert wilson_interval(correct, total) == pytest.approx(interval, abs=1e-4)


def test_unseen_words_are_compared_as_text_and_counted(pcfg_run, tmp_path):
    result = score(pcfg_run, tmp_path, [("copy A1 blip", "A1 zork"), ("copy A1 blip", "A1 blip")])
    assert (result.correct, result.unseen_words, result.examples_with_unseen_words) == (1, 2, 2)
    (failure,) = result.failures
    assert (failure.number, failure.answer, failure.first_wrong_step) == (1, "A1 blip", None)
    assert result.single_steps.examples == 1  # The other's steps do not lead to its target.


def test_overlap_with_the_training_data_is_counted(pcfg_run, tmp_path):
    trained = make_splits(TASKS["pcfg/productivity"], iterdec.load(pcfg_run).settings).train[:2]
    rows = [(spell(one.source), spell(one.answer)) for one in trained] + [("copy new", "new")]
    assert score(pcfg_run, tmp_path, rows).overlap == 2


def test_examples_that_hit_a_limit_are_scored_wrong(pcfg_run, tmp_path):
    rows = [("copy A1", "A1"), ("copy copy A1", "A1"), ("repeat A1 B2 C3", "A1 B2 C3 A1 B2 C3")]
    result = score(pcfg_run, tmp_path, rows, max_steps=1, max_length=5)
    assert (result.examples, result.correct, result.did_not_halt, result.truncated) == (3, 1, 1, 1)
    assert {key: group.correct for key, group in result.by_steps.items()} == {1: 1, 2: 0}
    assert {key: group.correct for key, group in result.by_length.items()} == {2: 1, 3: 0, 4: 0}


def test_an_empty_answer_is_right_only_if_the_model_halted():
    assert not is_right(Trace(("a",), (), (), "cycle"), Example(("a",), ()))


def test_the_first_wrong_step_and_the_accuracy_of_single_steps(pcfg_run, tmp_path, monkeypatch):
    source = ("copy", "reverse", "copy", "A1", "B2")
    states = [source, ("copy", "reverse", "A1", "B2"), ("copy", "A1", "B2"), ("A1", "B2", "[END]")]
    steps = tuple(TraceStep(*states[at : at + 2], 0) for at in range(3))
    monkeypatch.setattr(
        Predictor, "trace", lambda *_: [Trace(source, steps, ("A1", "B2"), "halted")]
    )
    result = score(pcfg_run, tmp_path, [(spell(source), "B2 A1")])
    wrong = result.failures[0].first_wrong_step
    assert (wrong.number, wrong.gold, wrong.output) == (2, "copy B2 A1", "copy A1 B2")
    # The third gold input is not in the trace, so the model is asked, and gets it right.
    assert (result.single_steps.correct, result.single_steps.examples) == (2, 3)


@pytest.mark.parametrize(
    ("predictions", "gold", "expected"),
    [
        (b"a  blip \r\nb\r\n\r\n", b"\xef\xbb\xbfa zork\nb", (2, 1)),
        ("e\u0301".encode(), "\xe9".encode(), (1, 1)),
        (b"a\n\n", b"a\nb\n", (2, 1)),
        (b"a\n\n\n", b"a\n\nb\n\n", (3, 2)),
        ("a\u2028b\nc".encode(), "a b\nc\n".encode("utf-16"), (2, 2)),
    ],
)
def test_scoring_files(tmp_path, predictions, gold, expected):
    (tmp_path / "predictions").write_bytes(predictions)
    (tmp_path / "gold").write_bytes(gold)
    result = score_files(tmp_path / "predictions", tmp_path / "gold")
    assert (result.examples, result.correct) == expected


def test_files_of_unequal_length_are_refused(tmp_path):
    (tmp_path / "predictions").write_text("a\n")
    (tmp_path / "gold").write_text("a\nb\n")
    with pytest.raises(iterdec.InputError, match=r"has 1 lines but .* has 2"):
        score_files(tmp_path / "predictions", tmp_path / "gold")
