import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_tutorial_runs_as_written_and_gives_the_answers_that_it_states(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs" / "tutorial.md").read_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = []
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed += done.stdout.splitlines()
    answers = re.findall(r"The answer is `(.*?)`", text)
    assert len(answers) == 2
    assert set(answers) <= set(printed)
    assert (tmp_path / "runs" / "paths.html").exists()
