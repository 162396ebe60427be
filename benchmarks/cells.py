"""Train and score through the command line, as a user would, and keep the result as a file."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
KEPT = ("examples", "correct", "did_not_halt", "cycle", "truncated", "overlap", "seconds")


def run_iterdec(*arguments: object) -> tuple[str, int]:
    """A command's output, and its peak memory in MB."""
    command = [sys.executable, "-m", "iterdec", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return output, megabytes(usage)


def megabytes(usage: Any) -> int:
    """The peak memory in a record of resources."""
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def measure(
    result: Path,
    run: Path,
    training: Sequence[object],
    scoring: Sequence[object],
    test_data: str,
    reuse: bool = False,
) -> dict[str, Any]:
    """The cell in the file `result`, measured first if there is no such file.

    With `reuse`, a run that is there already is not trained again, and so training is not timed.
    """
    if not result.exists():
        began, mode = time.perf_counter(), "--overwrite"
        if reuse and (run / "run.json").exists():
            mode = "--resume"
        _, training_mb = run_iterdec("train", *training, "--out", run, mode, "--quiet")
        seconds = time.perf_counter() - began
        output, scoring_mb = run_iterdec("eval", run, *scoring, "--json")
        evaluation = json.loads(output)
        costs = {"train_command_seconds": round(seconds), "peak_mb": max(training_mb, scoring_mb)}
        origin = evaluation["origin"] | {"test_data": test_data}
        if "--data" in training:  # The folder's place on one machine tells a reader nothing.
            origin["training_data"] = "official"
        cell = {
            "origin": origin,
            **({} if reuse else costs),
            "tests": {
                name: {key: round(test[key], 1) for key in KEPT}
                | ({"confidence": test["confidence"]} if test["failures"] else {})
                | ({"by_case": _counts(test["by_case"])} if len(test["by_case"]) > 1 else {})
                for name, test in evaluation["tests"].items()
            },
        }
        result.parent.mkdir(parents=True, exist_ok=True)
        result.write_text(json.dumps(cell, indent=2) + "\n")
    return json.loads(result.read_text())


def _counts(scores: dict[str, Any]) -> dict[str, str]:
    return {name: f"{one['correct']}/{one['examples']}" for name, one in scores.items()}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
