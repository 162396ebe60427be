"""Everything that the report says about a run, gathered from its model and its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iterdec.data.splits import Tests
from iterdec.decoding.limits import Limits
from iterdec.decoding.options import Search
from iterdec.devices import using_cpu
from iterdec.evaluation.diagnosis import gold_steps
from iterdec.evaluation.evaluate import Origin, Result, evaluate
from iterdec.report import failures
from iterdec.report.cases import Case, describe_case, rewrites
from iterdec.runs.opened import OpenedRun
from iterdec.runs.records import Metrics, TrainingData
from iterdec.steps import Example, Unit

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
    limits: Limits
    unit: Unit
    training: TrainingData
    history: list[Metrics]
    sets: list[SetFindings]


def examine(
    run: OpenedRun,
    name: str,
    test_data: str,
    tests: Tests,
    limit: int | None,
    limits: Limits,
    search: Search,
) -> Findings:
    # A run that was killed during its first save has weights but no metrics.
    history = run.folder.read_metrics() if run.manifest.updates else []
    evaluation = evaluate(run, test_data, tests, limit, limits, search)
    with using_cpu(run.threads):
        sets = [
            _examine_set(run, key, tests[key], result, limits, search)
            for key, result in evaluation.tests.items()
        ]
    unit, training = run.settings.tokens, run.manifest.data
    return Findings(name, evaluation.origin, limits, unit, training, history, sets)


def short_names(paths: Sequence[Path]) -> list[str]:
    """The folders' names, with as many of their parents as it takes to tell them apart."""
    parts = [path.resolve().parts for path in paths]
    depth = 1
    while len({one[-depth:] for one in parts}) < len(set(parts)):
        depth += 1
    return [Path(*one[-depth:]).as_posix() for one in parts]


def _examine_set(
    run: OpenedRun,
    name: str,
    examples: list[Example],
    result: Result,
    limits: Limits,
    search: Search,
) -> SetFindings:
    unit, scheme = run.settings.tokens, run.scheme
    numbers = failures.sample(result.failures, unit, FAILURES_SHOWN) + _successes(examples, result)
    chosen = [examples[number - 1] for number in numbers]
    # Evaluation keeps no traces, so these few are decoded again.
    traces = list(run.predictor.trace([one.source for one in chosen], limits, search))
    return SetFindings(
        name=name,
        examples=examples,
        gold_step_counts=[len(gold_steps(scheme, example)) for example in examples],
        result=result,
        groupings=failures.groupings(result.failures, unit, rewrites(run)),
        cases=[describe_case(run, *case) for case in zip(numbers, chosen, traces, strict=True)],
    )


def _successes(examples: Sequence[Example], result: Result) -> list[int]:
    """The numbers of a few, evenly spread from the shortest source to the longest."""
    failed = {failure.number for failure in result.failures}
    right = [number for number in range(1, len(examples) + 1) if number not in failed]
    right.sort(key=lambda number: len(examples[number - 1].source))
    if len(right) <= SUCCESSES_SHOWN:
        return right
    return [right[at * (len(right) - 1) // (SUCCESSES_SHOWN - 1)] for at in range(SUCCESSES_SHOWN)]
