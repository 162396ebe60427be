"""The commands. Each one's docstring and arguments are its help."""

import json as json_format
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import iterdec
from iterdec.cli import display
from iterdec.cli.answerer import is_onnx, open_answerer
from iterdec.cli.export import export
from iterdec.cli.onnx import onnx
from iterdec.cli.options import (
    LoadOptions,
    Repeated,
    SchemeFlags,
    SelectionFlags,
    TrainFlags,
    given,
)
from iterdec.cli.predict import AnswerOptions, Printer, answer_file, answer_lines, answer_rows
from iterdec.cli.report import report
from iterdec.cli.reproduce import reproduce
from iterdec.core.errors import InputError, unknown_name
from iterdec.core.settings import GENERATED
from iterdec.core.steps import Example, Unit
from iterdec.core.terminal import console, progress
from iterdec.evaluation.scores import score_files
from iterdec.loop.options import Options
from iterdec.runs.guard import check_output, check_output_of_run
from iterdec.tasks import RELEASES, TASKS
from iterdec.training.choices import resolve


def tasks() -> None:
    """List the tasks, with their splits and schemes."""
    display.tasks(TASKS.values())


def steps(task: str, source: str, /, settings: SchemeFlags, answer: str | None = None) -> None:
    """Show the gold steps of one example.

    Args:
        task: A name from `iterdec tasks`, a data file, or file.py:name.
        source: The example's source, in quotes.
        settings: As for training.
        answer: The example's answer, for a scheme whose steps are made from it.
    """
    found, resolved = resolve(task, "fast", given(settings))
    notation = resolved.notation
    if not (tokens := notation.read_source(source)):
        raise InputError("the source is empty; put its text in quotes")
    example = None if answer is None else Example(tokens, notation.read_answer(answer))
    display.gold_steps(found.steps_of(example or tokens, resolved.scheme), notation)


def train(
    task: str,
    /,
    out: str,
    settings: TrainFlags,
    preset: str = "fast",
    config: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Train a model on a task's steps.

    Args:
        task: A name from `iterdec tasks`, a data file, or file.py:name.
        out: The folder for the run.
        settings: These override the TOML file, which overrides the preset and the task's defaults.
        preset: The settings to start from: fast, or paper for the published model and recipe.
        config: A TOML file of settings.
        resume: Continue the run in the folder, with its saved settings.
        overwrite: Replace the run in the folder.
        quiet: Print no progress.
    """
    flags = {"preset": preset, "config": config, "resume": resume, "overwrite": overwrite}
    with progress(console(stderr=True, quiet=quiet), "starting", first=1):
        run = iterdec.train  # This imports torch.
    run(task, out, quiet=quiet, **flags, **given(settings))  # type: ignore[arg-type]


def evaluate(
    run: str,
    /,
    decoding: Options,
    loading: LoadOptions,
    selection: SelectionFlags,
    json: bool = False,
) -> None:
    """Score a run on its task's test sets, or on a file.

    Args:
        run: A folder made by `iterdec train`.
        json: Print one JSON object, with every breakdown and failure.
    """
    tested, selected = loading.load(run)._tested(selection)
    evaluation = tested._evaluate(selected, decoding)
    if json:
        print(json_format.dumps(asdict(evaluation)))
    else:
        display.evaluation(evaluation, tested._manifest.task_kind == "python" and not loading.task)
        task = TASKS.get(evaluation.origin.task)
        generated = evaluation.origin.test_data == GENERATED
        if task and task.harder and generated and not selection.test_set:
            print(f"\nharder sets, to score with --test-set NAME: {', '.join(task.harder)}")


def predict(
    run: str,
    file: str = "-",
    /,
    *,
    decoding: Options,
    loading: LoadOptions,
    nbest: int = 1,
    min_confidence: float = 0.0,
    json: bool = False,
    out: str | None = None,
    details: bool = False,
    source_column: Repeated = (),
    feature_column: Repeated = (),
) -> None:
    """Print one answer for each input line, in order, or add a column of answers to a table.

    Args:
        run: A folder made by `iterdec train`, or a .onnx file made by `iterdec onnx`.
        file: One source on each line, or a table with a column of them; - is standard input.
        nbest: Give up to this many answers a line, best first, with tabs between them.
        min_confidence: Give no answer that the model is less sure of than this, from 0 to 1.
        json: Print one JSON object a line, with the status, score and steps.
        out: Read FILE as a table, and write it here with a column of answers.
        details: With --out, also add status, confidence, reliability and unfamiliar.
        source_column: The table's column of sources, if not as in training. May repeat.
        feature_column: The table's column of features, if not as in training. May repeat.
    """
    columns = source_column, feature_column
    answering = AnswerOptions(decoding, nbest, min_confidence, details)
    model = partial(open_answerer, run, loading, decoding, nbest)
    if details and out is None:
        raise InputError("--details adds columns to a table; pass --out, or use --json instead")
    if out is not None:
        if file == "-" or json or nbest != 1:
            raise InputError("--out needs a table as FILE, and takes neither --json nor --nbest")
        check_output(Path(out), [Path(file), Path(run), *loading.code_files()])
        if not is_onnx(run):
            check_output_of_run(Path(out), Path(run), Path(file))
        answer_rows(model(), Path(file), Path(out), columns, answering)
    elif file != "-":
        answer_file(Printer(model(), file, json, answering), Path(file), columns)
    elif any(columns):
        raise InputError(
            "standard input is read as lines; for --source-column, name a table as FILE"
        )
    else:
        answer_lines(Printer(model(), "standard input", json, answering), sys.stdin.buffer)


def trace(run: str, source: str, /, decoding: Options, loading: LoadOptions) -> None:
    """Show each step that a model takes, what it changed and how sure it was.

    Args:
        run: A folder made by `iterdec train`.
        source: The source, in quotes.
    """
    if not source.strip():
        raise InputError("the source is empty; put its text in quotes")
    loaded = loading.load(run)
    display.trace(loaded.trace(source, **asdict(decoding)), loaded.settings.notation)


def score(predictions: str, gold: str, /, tokens: Unit = "words", json: bool = False) -> None:
    """Score any tool's output by exact match, line by line.

    Args:
        predictions: One predicted answer on each line.
        gold: One right answer on each line.
        tokens: By characters, white space must match too.
        json: Print one JSON object.
    """
    result = score_files(Path(predictions), Path(gold), tokens)
    print(json_format.dumps(asdict(result)) if json else display.score(result))


def download(benchmark: str, /) -> None:
    """Fetch a benchmark's official files into the cache, and print their folder.

    Args:
        benchmark: A benchmark, such as pcfg.
    """
    from iterdec.tasks.downloads import cache_folder, fetch  # Slow to import.

    if benchmark in TASKS:
        if (official := TASKS[benchmark].official) is None:
            raise InputError(f"{benchmark} has only generated data, so there is nothing to fetch")
        benchmark = official.release.name
    if benchmark not in RELEASES:
        raise unknown_name("benchmark", benchmark, RELEASES)
    release = RELEASES[benchmark]
    for name in release.hashes:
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
    "report": report,
    "reproduce": reproduce,
    "export": export,
    "onnx": onnx,
    "download": download,
}
