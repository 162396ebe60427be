"""Runs that were scored on the same examples, and their accuracy by steps and by length."""

from collections.abc import Sequence
from dataclasses import dataclass

from iterdec.evaluation.report.findings import Findings, SetFindings
from iterdec.evaluation.scores import Score, breakdown


@dataclass(frozen=True)
class Series:
    run: int
    """The run's place in the report."""
    scores: dict[int, Score]
    trained: tuple[int, int] | None


@dataclass(frozen=True)
class Comparison:
    test: str
    by_length: list[Series]
    by_steps: list[Series]
    """Empty if every example takes one step."""
    counted_by: str | None
    """The run whose gold steps stand in for those of the one-step runs."""


def comparisons(runs: Sequence[Findings]) -> list[Comparison]:
    groups: dict[object, dict[int, SetFindings]] = {}
    for index, run in enumerate(runs):
        for found in run.sets:
            pairs = tuple((example.source, example.answer) for example in found.examples)
            groups.setdefault((found.name, pairs), {})[index] = found
    return [_compare(runs, sets) for sets in groups.values()]


def _compare(runs: Sequence[Findings], sets: dict[int, SetFindings]) -> Comparison:
    stepwise = next((index for index in sets if max(sets[index].gold_step_counts) > 1), None)
    by_length, by_steps, counted_by = [], [], None
    for index, found in sets.items():
        training = runs[index].training
        by_length.append(Series(index, found.result.by_length, training.source_lengths))
        if stepwise is not None and training.step_counts == (1, 1) and index != stepwise:
            # By its own count it would be one point, which compares with nothing.
            by_steps.append(Series(index, _recounted(found, sets[stepwise]), None))
            counted_by = runs[stepwise].name
        else:
            by_steps.append(Series(index, found.result.by_steps, training.step_counts))
    if all(max(series.scores) <= 1 for series in by_steps):
        by_steps = []
    return Comparison(next(iter(sets.values())).name, by_length, by_steps, counted_by)


def _recounted(found: SetFindings, other: SetFindings) -> dict[int, Score]:
    failed = {failure.number for failure in found.result.failures}
    counts = enumerate(other.gold_step_counts, 1)
    return breakdown((count, number not in failed) for number, count in counts if count)
