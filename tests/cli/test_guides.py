import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def follow(page, tmp_path):
    """Run a page's code, and return its text and what the code printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs" / page).read_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = []
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed += done.stdout.splitlines()
    return text, printed


def test_the_guide_to_review_runs_as_written(tmp_path):
    _, printed = follow("review.md", tmp_path)
    assert [line.split()[-1] for line in printed] == ["False", "True", "True", "True"]
    assert (tmp_path / "runs" / "dates-2" / "run.json").exists()


def test_the_guide_to_pairs_runs_as_written(tmp_path):
    follow("pairs.md", tmp_path)
    assert '"steps"' in (tmp_path / "logic.jsonl").read_text()


def test_the_guide_to_steps_runs_as_written_and_gives_the_answers_that_it_states(tmp_path):
    text, printed = follow("steps.md", tmp_path)
    answers = re.findall(r"The answer is `(.*?)`", text)
    assert len(answers) == 2
    assert set(answers) <= set(printed)
    assert (tmp_path / "runs" / "paths.html").exists()
