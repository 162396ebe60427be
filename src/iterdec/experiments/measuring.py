"""Measure a cell: train its run, or finish it, and score it."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from iterdec import api
from iterdec.core.settings import PATHS, Settings
from iterdec.core.steps import Example, Scheme
from iterdec.core.version import __version__
from iterdec.evaluation.diagnosis import Failure, gold_steps
from iterdec.evaluation.evaluate import Result, Subject, evaluate
from iterdec.experiments.cells import CODE_SETTINGS, Cell
from iterdec.experiments.definition import Scoring
from iterdec.experiments.records import Counts, Group, Mistake, Outcome, Record, Training
from iterdec.files.atomic import replacing
from iterdec.models.user_code import UserCode
from iterdec.runs.files import adapter, parse
from iterdec.runs.folder import RunFolder
from iterdec.runs.tasks import Selection
from iterdec.tasks import find_task
from iterdec.tasks.splits import make_splits
from iterdec.trained import Trained

TRAINING_SAMPLE = 1000
MISTAKES_KEPT = 5
MISTAKE_CHARACTERS = 400


@dataclass
class _History:
    """What a run's folder remembers for its cells, from one command to the next."""

    settings: Settings
    """The definition's when training began. A default may have changed since."""
    wall_seconds: float


def measure(cell: Cell, path: Path, device: str) -> Record:
    history, scoring = _train(cell, path, device), cell.definition.scoring
    settings = cell.settings.changed(fitted := _fitted(cell, path, history))
    task, code = find_task(cell.task, settings), UserCode.among(settings.model_dump())
    run = Trained(path, task if task.kind == "python" else None, code, device=device)
    manifest, data = run.manifest, run.manifest.data
    tested, selected = run.tested(Selection(cell.test_data, cell.test_file, scoring.test_sets))
    tests = selected.tests
    outcomes = {}
    for name, examples in tests.items():
        sample = _sample(examples, scoring.test_limit or len(examples))
        result = _score(tested.subject_for(selected), sample, scoring)
        outcomes[name] = replace(
            _outcome(result),
            by_steps=_by_steps(sample, result.failures, task.scheme()),
            mistakes=list(_mistakes(result.failures)),
            by_case={case: (own.correct, own.examples) for case, own in result.by_case.items()},
            confidence=result.confidence,
            any_answer=(one.correct, one.examples) if (one := result.any_answer) else None,
        )
    size = min(TRAINING_SAMPLE, scoring.test_limit or TRAINING_SAMPLE)
    train = _score(
        run.subject,
        _sample(make_splits(task, settings.changed({"augment": False})).train, size),
        scoring,
    )
    sizes = {name: len(examples) for name, examples in tests.items()}
    return Record(
        definition=replace(cell.definition, settings=history.settings),
        version=__version__,
        counts=Counts(data.examples, data.steps, len(run.model.vocabulary), sizes, data.augmented),
        training=Training(
            steps_sha256=data.steps_sha256,
            updates=manifest.updates,
            checkpoint_update=run.update,
            seconds=manifest.total_seconds,
            hardware=manifest.hardware,
            version=manifest.version,
            wall_seconds=history.wall_seconds,
            peak_mb=_peak_mb(),
            fitted=fitted,
        ),
        train=_outcome(train),
        tests=outcomes,
    )


def _train(cell: Cell, path: Path, device: str) -> _History:
    folder, file, definition = RunFolder(path), path / "history.json", cell.definition
    begun = folder.holds_run()
    history = (
        parse(file, file.read_bytes(), _History) if begun else _History(definition.settings, 0)
    )
    if begun and folder.is_finished(folder.read_manifest()):
        return history

    def save() -> None:
        with replacing(file) as (draft,):
            draft.write(adapter(_History).dump_json(history, exclude_unset=True))

    save()
    choices = cell.settings.model_dump(include=set(definition.chosen))
    choices |= {"preset": definition.preset, "device": device}
    began = time.perf_counter()
    try:
        api.train(cell.task, path, resume=begun, overwrite=not begun, **choices)
    finally:
        history.wall_seconds = round(history.wall_seconds + time.perf_counter() - began, 2)
        save()
    return history


def _fitted(cell: Cell, path: Path, history: _History) -> dict[str, object]:
    """The settings that the run chose from its data, which a plan does not read."""
    planned = history.settings.model_dump(exclude={*PATHS, *CODE_SETTINGS, "device"})
    used = RunFolder(path).read_manifest().settings.model_dump()
    return {name: used[name] for name in planned if used[name] != planned[name]}


def _peak_mb() -> int | None:
    """On Linux only. `getrusage` would count the peak of the parent process too."""
    status = Path("/proc/self/status")
    found = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
    return int(found[1]) // 1024 if found else None


def _sample(examples: list[Example], size: int) -> list[Example]:
    return examples if size >= len(examples) else Random("sample").sample(examples, size)


def _score(subject: Subject, examples: list[Example], scoring: Scoring) -> Result:
    return evaluate(subject, {"": examples}, scoring, single_steps=False)[""]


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


def _mistakes(failures: Sequence[Failure]) -> Iterator[Mistake]:
    """The shortest, which a reader can check by eye."""
    for failure in sorted(failures, key=lambda one: len(one.source + one.gold))[:MISTAKES_KEPT]:
        source, gold, answer = map(_clipped, (failure.source, failure.gold, failure.answer))
        step = failure.first_wrong_step
        number, texts = (step.number, (step.gold, step.output)) if step else (None, ("", ""))
        yield Mistake(source, gold, answer, failure.status, number, *map(_clipped, texts))


def _clipped(text: str) -> str:
    return text if len(text) <= MISTAKE_CHARACTERS else text[:MISTAKE_CHARACTERS] + "..."
