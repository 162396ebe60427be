"""Measure a cell: train its run, or finish it, and score it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from iterdec.api import Run
from iterdec.core.steps import Example, Scheme
from iterdec.core.terminal import console
from iterdec.core.version import __version__
from iterdec.evaluation.diagnosis import Failure, gold_steps
from iterdec.evaluation.evaluate import Result, evaluate
from iterdec.experiments.cells import Cell, Scoring
from iterdec.experiments.records import Counts, Group, Mistake, Outcome, Record, Training
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.tasks import Selection
from iterdec.tasks import find_task
from iterdec.tasks.splits import make_splits
from iterdec.training import start
from iterdec.training.resume import resume

TRAINING_SAMPLE = 1000
MISTAKES_KEPT = 5
MISTAKE_CHARACTERS = 400


def measure(cell: Cell, path: Path, device: str) -> Record:
    settings, scoring = cell.settings.changed({"device": device}), cell.definition.scoring
    task, code = find_task(cell.task, settings), UserCode.among(settings.model_dump())
    folder, log = RunFolder(path), console(stderr=True)
    if not folder.holds_run():
        start.begin(task, settings, start.Workplace(folder, code, log), overwrite=True)
    elif not folder.read_manifest().finished:
        moved = settings.model_dump(include={"device", *start.PATHS})
        resume(task, moved, start.Workplace(folder, code, log))

    run = Run(path, task if task.kind == "python" else None, code, device=device)
    manifest, data = run._manifest, run._manifest.data
    tests = run._task.select(Selection(cell.test_data, test_set=scoring.test_sets)).tests
    outcomes = {}
    for name, examples in tests.items():
        sample = _sample(examples, scoring.test_limit or len(examples))
        result = _score(run, sample, scoring)
        outcomes[name] = replace(
            _outcome(result),
            by_steps=_by_steps(sample, result.failures, task.scheme()),
            mistakes=_mistakes(result.failures),
        )
    size = min(TRAINING_SAMPLE, scoring.test_limit or TRAINING_SAMPLE)
    train = _score(
        run, _sample(make_splits(task, settings.changed({"augment": False})).train, size), scoring
    )
    sizes = {name: len(examples) for name, examples in tests.items()}
    return Record(
        definition=cell.definition,
        version=__version__,
        counts=Counts(data.examples, data.steps, len(run._model.vocabulary), sizes, data.augmented),
        training=Training(
            steps_sha256=data.steps_sha256,
            updates=manifest.updates,
            checkpoint_update=run._update,
            seconds=manifest.seconds,
            hardware=manifest.hardware,
            version=manifest.version,
        ),
        train=_outcome(train),
        tests=outcomes,
    )


def _sample(examples: list[Example], size: int) -> list[Example]:
    return examples if size >= len(examples) else Random("sample").sample(examples, size)


def _score(run: Run, examples: list[Example], scoring: Scoring) -> Result:
    return evaluate(run._subject, {"": examples}, scoring.options(), single_steps=False)[""]


def _outcome(result: Result) -> Outcome:
    return Outcome(
        examples=result.examples,
        correct=result.correct,
        did_not_halt=result.did_not_halt,
        cycle=result.cycle,
        truncated=result.truncated,
        overlap=result.overlap,
        seconds=round(result.seconds, 2),
    )


def _by_steps(
    examples: Sequence[Example], failures: Sequence[Failure], scheme: Scheme
) -> dict[int, Group]:
    failed = {failure.number: failure.first_wrong_step for failure in failures}
    groups = defaultdict(list)
    for number, example in enumerate(examples, 1):
        if steps := len(gold_steps(scheme, example)):
            wrong = failed.get(number)
            groups[steps].append((number not in failed, wrong.number if wrong else steps))
    return {
        steps: Group(len(group), sum(right for right, _ in group), sum(tried for _, tried in group))
        for steps, group in sorted(groups.items())
    }


def _mistakes(failures: Sequence[Failure]) -> list[Mistake]:
    """The shortest, which a reader can check by eye."""
    mistakes = []
    for failure in sorted(failures, key=lambda one: len(one.source + one.gold))[:MISTAKES_KEPT]:
        step = failure.first_wrong_step
        mistakes.append(
            Mistake(
                source=_clipped(failure.source),
                gold=_clipped(failure.gold),
                answer=_clipped(failure.answer),
                status=failure.status,
                step=step.number if step else None,
                step_gold=_clipped(step.gold) if step else "",
                step_output=_clipped(step.output) if step else "",
            )
        )
    return mistakes


def _clipped(text: str) -> str:
    return text if len(text) <= MISTAKE_CHARACTERS else text[:MISTAKE_CHARACTERS] + "..."
