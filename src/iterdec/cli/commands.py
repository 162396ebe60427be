"""The short commands. Each one's docstring and arguments are its help."""

import json as json_format
from dataclasses import asdict
from pathlib import Path

import iterdec
from iterdec.cli import display
from iterdec.cli.loading import LoadOptions, Switch
from iterdec.cli.options import (
    SchemeFlags,
    SelectionFlags,
    TrainFlags,
    given,
)
from iterdec.core.errors import InputError, unknown_name
from iterdec.core.settings import GENERATED
from iterdec.core.steps import Example, Unit
from iterdec.core.terminal import console, progress
from iterdec.evaluation.scores import score_files
from iterdec.loop.options import Options
from iterdec.loop.tags import marked
from iterdec.tasks import RELEASES, TASKS
from iterdec.training.plan import resolve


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
    resume: Switch = False,
    overwrite: Switch = False,
    quiet: Switch = False,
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
    json: Switch = False,
) -> None:
    """Score a run on its task's test sets, or on a file.

    Args:
        run: A folder made by `iterdec train`.
        json: Print one JSON object, with every breakdown and failure.
    """
    loaded = loading.load(run)
    tested, selected = loaded.tested(selection)
    evaluation = loaded.advised(tested.evaluate(selected, decoding))
    if json:
        print(json_format.dumps(asdict(evaluation)))
    else:
        display.evaluation(evaluation, tested.manifest.task_kind == "python" and not loading.task)
        task = TASKS.get(evaluation.origin.task)
        generated = evaluation.origin.test_data == GENERATED
        if task and task.harder and generated and not selection.test_set:
            print(f"\nharder sets, to score with --test-set NAME: {', '.join(task.harder)}")


def trace(run: str, source: str, /, decoding: Options, loading: LoadOptions) -> None:
    """Show each step that a model takes, what it changed and how sure it was.

    Args:
        run: A folder made by `iterdec train`.
        source: The source, in quotes.
    """
    if not source.strip():
        raise InputError("the source is empty; put its text in quotes")
    loaded = loading.load(run)
    notation = loaded.settings.notation
    [taken] = loaded.predictor.trace([notation.read_source(source)], decoding)
    taken, known = marked(taken, loaded.model.vocabulary), loaded.known.traces(taken.source)
    hidden = loaded.model.hidden_steps(taken.source)
    display.trace(taken.reported(), notation, known[0] if known else None, hidden)


def score(predictions: str, gold: str, /, tokens: Unit = "words", json: Switch = False) -> None:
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
