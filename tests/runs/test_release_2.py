"""What release 2 saved must open, predict and score as it did then, and a run must resume."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

import iterdec

SAVED = Path(__file__).parent / "release-2"
THEN = json.loads((SAVED / "observed.json").read_text("utf-8"))
MADE = runpy.run_path(str(SAVED / "make.py"))


@pytest.mark.parametrize("name", THEN)
def test_a_run_answers_and_scores_as_it_did(name):
    now, then = MADE["observe"](name, SAVED / name), THEN[name]
    assert (now["answers"], now["tests"]) == (then["answers"], then["tests"])
    assert now["figures"] == pytest.approx(then["figures"], abs=1e-3)


@pytest.mark.parametrize("name", THEN)
def test_a_run_resumes(name, tmp_path):
    file, settings, _ = MADE["RUNS"][name]
    moved = {key: SAVED / settings[key] for key in ("test", "start_from") if key in settings}
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    run = iterdec.train(SAVED / file, folder, resume=True, updates=82, quiet=True, **moved)
    origin = run.evaluate(limit=1, **MADE["LIMITS"]).origin
    assert (origin.updates, origin.finished) == (82, True)


def test_a_run_looks_no_row_up_but_one_that_starts_from_it_does(tmp_path):
    def rows(name):
        cells = (line.split("\t") for line in (SAVED / name).read_text().splitlines()[1:])
        return {f"{source}\t{tags}": target for source, target, tags in cells}

    trained, tested = rows("nouns.tsv"), rows("nouns-test.tsv")
    old = iterdec.load(SAVED / "tags")
    assert not any(one.known for one in old.results([*trained], **MADE["LIMITS"]))
    assert old.evaluate(SAVED / "nouns.tsv", **MADE["LIMITS"]).tests["test"].known == 0
    new = iterdec.train(SAVED / "more-nouns.tsv", tmp_path, start_from=old, updates=1, quiet=True)
    found = new.results([*trained, *tested], **MADE["LIMITS"])
    # Its format left out the training rows that the test has too.
    expected = {trained[source] for source in trained.keys() - tested.keys()}
    assert {one.answer for one in found if one.known} == expected


def test_an_onnx_file_answers_as_it_did(cli):
    stdin = "".join(source + "\n" for source in MADE["NOUNS"]).encode()
    finished = cli("predict", SAVED / "tags.onnx", stdin=stdin)
    assert finished.out.splitlines() == [answer for answer, *_ in THEN["tags"]["answers"]]
