"""Everything that the report says about a run, gathered from its model and its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iterdec.core.notation import Notation
from iterdec.core.steps import Example, is_rewrite
from iterdec.evaluation.diagnosis import gold_steps
from iterdec.evaluation.evaluate import Advice, Evaluation, Origin, Result, Subject
from iterdec.evaluation.report import failures
from iterdec.evaluation.report.cases import Case, describe_case
from iterdec.loop.options import Options
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Metrics, TrainingData
from iterdec.tasks.splits import Tests

FAILURES_SHOWN = 12
SUCCESSES_SHOWN = 4


@dataclass(frozen=True)
class SetFindings:
    name: str
    examples: list[Example]
    gold_step_counts: list[int]
    """For each example; 0 where it has no gold steps."""
    result: Result
    groupings: list[failures.Grouping]
    cases: list[Case]


@dataclass(frozen=True)
class Findings:
    name: str
    origin: Origin
    limits: Options
    notation: Notation
    training: TrainingData
    history: list[Metrics]
    sets: list[SetFindings]
    advice: Advice | None


def examine(
    folder: RunFolder,
    name: str,
    subject: Subject,
    tests: Tests,
    options: Options,
    evaluation: Evaluation,
) -> Findings:
    """`evaluation` is that of the subject on these tests."""
    manifest = folder.read_manifest()
    # A run that was killed during its first save has weights but no metrics.
    history = folder.read_metrics() if manifest.updates else []
    sets = [
        _examine_set(subject, key, tests[key], result, options)
        for key, result in evaluation.tests.items()
    ]
    return Findings(
        name,
        evaluation.origin,
        options,
        subject.predictor.notation,
        manifest.data,
        history,
        sets,
        evaluation.advice,
    )


def short_names(paths: Sequence[Path]) -> list[str]:
    """The folders' names, with as many of their parents as it takes to tell them apart."""
    parts = [path.resolve().parts for path in paths]
    depth = 1
    while len({one[-depth:] for one in parts}) < len(set(parts)):
        depth += 1
    return [Path(*one[-depth:]).as_posix() for one in parts]


def _examine_set(
    subject: Subject, name: str, examples: list[Example], result: Result, options: Options
) -> SetFindings:
    scheme, predictor = subject.scheme, subject.predictor
    unit = predictor.notation.answer
    mistakes = [one for one in result.failures if not one.listed]
    numbers = failures.sample(mistakes, unit, FAILURES_SHOWN) + _successes(examples, result)
    chosen = [examples[number - 1] for number in numbers]
    # Evaluation keeps no traces, so these few are decoded again.
    traces = list(subject.trace([one.source for one in chosen], options))
    return SetFindings(
        name=name,
        examples=examples,
        gold_step_counts=[len(gold_steps(scheme, example)) for example in examples],
        result=result,
        groupings=failures.groupings(mistakes, unit, is_rewrite(predictor.feedback)),
        cases=[describe_case(subject, *case) for case in zip(numbers, chosen, traces, strict=True)],
    )


def _successes(examples: Sequence[Example], result: Result) -> list[int]:
    """The numbers of a few, evenly spread from the shortest source to the longest."""
    failed = {failure.number for failure in result.failures}
    right = [number for number in range(1, len(examples) + 1) if number not in failed]
    right.sort(key=lambda number: len(examples[number - 1].source))
    if len(right) <= SUCCESSES_SHOWN:
        return right
    return [right[at * (len(right) - 1) // (SUCCESSES_SHOWN - 1)] for at in range(SUCCESSES_SHOWN)]
