"""The commands. Each one's docstring and arguments are its help."""

import json as json_format
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import iterdec
from iterdec.cli import display
from iterdec.cli.options import Decoding, SettingFlags
from iterdec.cli.predict import answer_lines
from iterdec.data.text import open_binary
from iterdec.errors import InputError, unknown_name
from iterdec.evaluation.scores import score_files
from iterdec.steps import tokenise
from iterdec.tasks import RELEASES, TASKS, find_task


def tasks() -> None:
    """List the tasks, with their splits and schemes."""
    display.tasks(TASKS.values())


def steps(task: str, source: str, /, scheme: str | None = None) -> None:
    """Show the gold steps of one example.

    Args:
        task: A name from `iterdec tasks`.
        source: The example's source, in quotes.
        scheme: How to unroll it; by default the task's best.
    """
    found = find_task(task).scheme(scheme)
    display.gold_steps(list(found.unroll(tokenise(source))), found.feedback)


def train(
    task: str,
    /,
    out: str,
    settings: SettingFlags,
    preset: str = "fast",
    config: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Train a model on a task's steps.

    Args:
        task: A name from `iterdec tasks`.
        out: The folder for the run.
        settings: These override the TOML file, which overrides the task's defaults and the preset.
        preset: The settings to start from.
        config: A TOML file of settings.
        resume: Continue the run in the folder, with its saved settings.
        overwrite: Replace the run in the folder.
        quiet: Print no progress.
    """
    flags = {"preset": preset, "config": config, "resume": resume, "overwrite": overwrite}
    iterdec.train(task, out, quiet=quiet, **flags, **asdict(settings))  # type: ignore[arg-type]


def evaluate(
    run: str,
    /,
    decoding: Decoding,
    data: str | None = None,
    test: str | None = None,
    limit: int | None = None,
    json: bool = False,
) -> None:
    """Score a run on its task's test sets, or on a file.

    Args:
        run: A folder made by `iterdec train`.
        data: The task's test sets: generated (the default), official, or a folder of those files.
        test: A file of sources and targets to score on instead.
        limit: Score only the first examples of each set.
        json: Print one JSON object, with every breakdown and failure.
    """
    evaluation = decoding.load(run).evaluate(test, data=data, limit=limit, **decoding.limits)
    if json:
        print(json_format.dumps(asdict(evaluation)))
    else:
        display.evaluation(evaluation)


def predict(run: str, file: str = "-", /, *, decoding: Decoding, json: bool = False) -> None:
    """Print one answer for each input line, in order.

    Args:
        run: A folder made by `iterdec train`.
        file: One source on each line; - is standard input.
        json: Print one JSON object a line, with the status, score and steps.
    """
    name = "standard input" if file == "-" else file
    with sys.stdin.buffer if file == "-" else open_binary(Path(file)) as stream:
        answer_lines(decoding.load(run), stream, name, decoding, json)


def trace(run: str, source: str, /, decoding: Decoding) -> None:
    """Show each step that a model takes, what it changed and how sure it was.

    Args:
        run: A folder made by `iterdec train`.
        source: The source, in quotes.
    """
    if not tokenise(source):
        raise InputError("the source is empty; put its tokens in quotes, with spaces between")
    display.trace(decoding.load(run).trace(source, **decoding.limits))


def score(predictions: str, gold: str, /, json: bool = False) -> None:
    """Score any tool's output by exact match, line by line.

    Args:
        predictions: One predicted answer on each line.
        gold: One right answer on each line.
        json: Print one JSON object.
    """
    result = score_files(Path(predictions), Path(gold))
    print(json_format.dumps(asdict(result)) if json else display.score(result))


def download(benchmark: str, /) -> None:
    """Fetch a benchmark's official files into the cache, and print their folder.

    Args:
        benchmark: A benchmark, such as pcfg.
    """
    from iterdec.data.downloads import cache_folder, fetch  # Slow to import.

    if benchmark in TASKS:
        if (official := TASKS[benchmark].official) is None:
            raise InputError(f"{benchmark} has only generated data, so there is nothing to fetch")
        benchmark = official.release.name
    if benchmark not in RELEASES:
        raise unknown_name("benchmark", benchmark, RELEASES)
    release = RELEASES[benchmark]
    for name in release.blob_ids:
        fetch(release, name)
    print(cache_folder(release))


COMMANDS: dict[str, Callable[..., None]] = {
    "tasks": tasks,
    "steps": steps,
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "trace": trace,
    "score": score,
    "download": download,
}
