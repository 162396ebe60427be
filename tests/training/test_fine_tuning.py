import shutil
import signal
from dataclasses import replace
from random import Random

import pytest

import iterdec
from iterdec.core.steps import Example
from iterdec.files.writing import write_pairs
from iterdec.runs.folder import RunFolder
from iterdec.training import finding_steps
from iterdec.training.fine_tuning import _with_new_rows

RNG = Random(0)
OLD = [(f"{a}-{b}", f"{b}.{a}") for a, b in (RNG.sample(range(10, 100), 2) for _ in range(100))]
NEW = [(f"{a}月{b}", f"{a}.{b}") for a, b in (RNG.sample(range(10, 100), 2) for _ in range(30))]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_pairs(folder / "old.csv", OLD)
    return iterdec.train(folder / "old.csv", folder / "run", updates=120, width=24, quiet=True).path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_learns_a_new_format_and_a_correction_and_keeps_the_old_rows(first, tmp_path):
    before, old = contents(first), RunFolder(first)
    tested = old.read_tests()["test"]
    corrected = "".join(tested[0].source), "none"
    run = iterdec.train([*NEW[:20], corrected], tmp_path, start_from=first, updates=150, quiet=True)
    assert contents(first) == before
    assert run.predict([corrected[0]]) == ["none"]
    (tmp_path / "known.json.gz").unlink()  # The network has learned it too.
    assert iterdec.load(tmp_path).predict([corrected[0]]) == ["none"]
    assert run.evaluate(NEW[20:]).tests["test"].exact_match >= 0.8
    result = run.evaluate().tests["test"]
    assert (result.examples, result.overlap) == (len(tested) - 1, 0)
    assert result.exact_match >= 0.8
    assert len(RunFolder(tmp_path).read_examples().train) == len(old.read_examples().train) + 21


def test_the_whole_file_with_one_row_corrected_changes_only_that_row(first, tmp_path):
    old = RunFolder(first).read_examples()
    source = "".join(old.train[0].source)
    rows = [(one, "x" if one == source else answer) for one, answer in OLD]
    iterdec.train(rows, tmp_path, start_from=first, updates=1, quiet=True)
    new = RunFolder(tmp_path).read_examples()
    assert new.valid == old.valid
    assert [one.answer for one in new.train if one.source == old.train[0].source] == [("x",)]
    assert len(new.train) == len(set(old.train))


def test_it_starts_from_the_old_weights_and_resumes(first, tmp_path):
    settings = {"start_from": first, "learning_rate": 1e-9, "quiet": True}
    iterdec.train(NEW, tmp_path, updates=1, **settings)
    run = iterdec.train(NEW, tmp_path, updates=2, resume=True, quiet=True)
    evaluation = run.evaluate()
    assert evaluation.origin.updates == 2
    assert evaluation.tests["test"].exact_match >= 0.8


def test_without_its_examples_a_run_predicts_but_cannot_be_started_from(first, tmp_path):
    run = shutil.copytree(first, tmp_path / "run")
    (run / "examples.json.gz").unlink()
    assert iterdec.load(run).predict(["12-34"]) == ["34.12"]
    with pytest.raises(iterdec.InputError, match="held-out rows cannot be told from new ones"):
        iterdec.train(OLD + NEW, tmp_path / "new", start_from=run, quiet=True)


def test_it_starts_from_a_run_with_a_cooldown(tmp_path):
    settings = {"updates": 2, "quiet": True}
    old = iterdec.train(OLD, tmp_path / "old", cooldown=0.5, schedule="flat", width=8, **settings)
    run = iterdec.train(NEW, tmp_path / "new", start_from=old, **settings)
    assert (run.settings.cooldown, run.settings.schedule) == (0, "linear")


def test_what_cannot_go_on_is_refused(first, pcfg_run, tmp_path):
    with pytest.raises(iterdec.InputError, match="has width 24, which cannot change"):
        iterdec.train(NEW, tmp_path, start_from=first, width=32)
    with pytest.raises(iterdec.InputError, match="is the run to start from"):
        iterdec.train(NEW, first, start_from=first, overwrite=True)
    with pytest.raises(iterdec.InputError, match="needs a run of your own file"):
        iterdec.train(NEW, tmp_path, start_from=pcfg_run)
    for unused in ({"hold_out": "longest"}, {"examples": 10}):
        with pytest.raises(iterdec.InputError, match="keeps the old rows' split"):
            iterdec.train(NEW, tmp_path, start_from=first, **unused)


def test_an_ensemble_that_lacks_a_model_is_refused_before_training(first, tmp_path):
    run = shutil.copytree(first, tmp_path / "run")
    folder = RunFolder(run)
    manifest = folder.read_manifest()
    settings = manifest.settings.changed({"ensemble": 2})
    folder.write_manifest(replace(manifest, settings=settings, parts="models-00000000"))
    with pytest.raises(iterdec.InputError, match="lacks a checkpoint; continue it with"):
        iterdec.train(NEW, tmp_path / "new", start_from=run)


def test_a_source_keeps_just_the_answers_that_the_new_rows_give_it():
    def rows(*pairs):
        return [Example((source,), (answer,)) for source, answer in pairs]

    old = rows("a1", "a2", "b1", "b2", "c1", "c2", "d1")
    parts, new = _with_new_rows([old, [], []], rows("a1", "a2", "a3", "b1", "c2", "c1"))
    assert (parts[0], new) == (rows("c1", "c2", "d1"), rows("a1", "a2", "a3", "b1"))


def paradigms(first, count):
    lemmas = [
        "".join(Random(one).choices("abdegiklmnou", k=7)) for one in range(first, first + count)
    ]
    return [(one, one + tag.lower(), tag) for one in lemmas for tag in "ABCDE"]


def test_new_rows_about_one_word_are_held_out_together(tmp_path):
    settings = {"updates": 1, "quiet": True}
    old = iterdec.train(paradigms(0, 30), tmp_path / "old", feature_column="3", width=8, **settings)
    iterdec.train(paradigms(30, 30), tmp_path / "new", start_from=old, **settings)
    folder = RunFolder(tmp_path / "new")
    tested, trained = folder.read_tests()["test"], folder.read_examples().train
    assert len(tested) == 15 + 15
    assert {one.answer[:7] for one in tested}.isdisjoint(one.answer[:7] for one in trained)


@pytest.mark.parametrize("in_a_file", [False, True])
def test_beside_a_test_set_of_your_own_every_new_row_is_trained_on(first, tmp_path, in_a_file):
    rows, test = [(f"{number}年", str(number)) for number in range(60)], NEW
    if in_a_file:
        write_pairs(test := tmp_path / "test.csv", NEW)
    iterdec.train(rows, tmp_path / "run", start_from=first, test=test, updates=1, quiet=True)
    assert len(RunFolder(tmp_path / "run").read_examples().added) == 60


def test_test_rows_that_the_old_weights_met_are_noted_and_counted(first, tmp_path, capsys):
    met = RunFolder(first).read_examples().train[:7]
    test = [("".join(one.source), "".join(one.answer)) for one in met]
    run = iterdec.train(NEW, tmp_path, start_from=iterdec.load(first), test=test, updates=1)
    assert "training has 7 of the test sources too" in capsys.readouterr().err
    assert run.evaluate().tests["test"].overlap == 7


def test_it_resumes_from_a_stop_while_steps_are_found(tmp_path, monkeypatch):
    settings = {"updates": 1, "quiet": True}
    old = iterdec.train(OLD[:60], tmp_path / "old", scheme="discovered", width=24, **settings)
    iterdec.train(NEW, tmp_path / "straight", start_from=old, **settings)
    with monkeypatch.context() as patch:
        patch.setattr(finding_steps, "discover", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            iterdec.train(NEW, tmp_path / "cut", start_from=old, **settings)
    iterdec.train(NEW, tmp_path / "cut", resume=True, quiet=True)
    cut, straight = (RunFolder(tmp_path / name).read_manifest() for name in ("cut", "straight"))
    assert cut.data == straight.data
    assert cut.data.examples > len(NEW)
