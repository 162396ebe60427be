"""Runs that release 1 saved must open, predict, score and resume as they did then."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

SAVED = Path(__file__).parent / "release-1"
THEN = json.loads((SAVED / "observed.json").read_text("utf-8"))


@pytest.mark.parametrize("name", THEN)
def test_a_run_of_release_1_behaves_as_it_did(name, tmp_path):
    observe = runpy.run_path(str(SAVED / "make.py"))["observe"]
    now, then = observe(name, shutil.copytree(SAVED / name, tmp_path / name)), THEN[name]
    for key in "answers", "outputs", "tests":
        assert now[key] == then[key]
    assert now["scores"] == pytest.approx(then["scores"], abs=1e-3)
    # Another processor rounds differently, and 40 updates make that grow.
    assert now["resumed"] == pytest.approx(then["resumed"], rel=0.05)
