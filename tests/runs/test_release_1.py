"""Runs that release 1 saved must open, predict, score and resume as they did then."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

from iterdec.core.errors import InputError

SAVED = Path(__file__).parent / "release-1"
THEN = json.loads((SAVED / "observed.json").read_text("utf-8"))
MAKE = runpy.run_path(str(SAVED / "make.py"))
OTHER_STEPS = ("cfq", "cogs")
"""Their schemes give other steps today."""


@pytest.mark.parametrize("name", THEN)
def test_a_run_of_release_1_answers_and_scores_as_it_did(name, tmp_path):
    now, then = MAKE["observe"](name, shutil.copytree(SAVED / name, tmp_path / name)), THEN[name]
    assert (now["answers"], now["outputs"]) == (then["answers"], then["outputs"])
    assert now["scores"] == pytest.approx(then["scores"], abs=1e-3)
    assert now["tests"] == {
        test: [*counts, None if name in OTHER_STEPS else single_steps]
        for test, (*counts, single_steps) in then["tests"].items()
    }


@pytest.mark.parametrize("name", [name for name in THEN if name not in OTHER_STEPS])
def test_a_run_of_release_1_resumes_as_it_did(name, tmp_path):
    now = MAKE["resumed"](name, shutil.copytree(SAVED / name, tmp_path / name))
    # Another processor rounds differently, and 40 updates make that grow.
    assert now == pytest.approx(THEN[name]["resumed"], rel=0.05)


@pytest.mark.parametrize("name", OTHER_STEPS)
def test_a_run_of_other_steps_is_not_trained_on_with_todays(name, tmp_path):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    with pytest.raises(InputError, match="other"):
        MAKE["resumed"](name, folder)
    for file in (SAVED / name).iterdir():
        assert (folder / file.name).read_bytes() == file.read_bytes()
