"""Several networks as one `StepModel`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iterdec.core.steps import NOT_COPIED, Step, Tokens, without_end
from iterdec.core.trace import TraceStep
from iterdec.loop.options import Search
from iterdec.loop.step_model import Proposal, StepModel, StepRequest
from iterdec.models.search.step_model import NetworkStepModel


@dataclass(frozen=True)
class Ensemble:
    """Each member offers outputs, and all of them score each. An output gets the mean probability.

    So an answer is sure only if the members agree on it.
    """

    members: Sequence[NetworkStepModel]

    def propose(self, requests: Sequence[StepRequest], search: Search) -> list[list[Proposal]]:
        # What one member puts below the floor, the others may lift above it.
        unbounded = [one._replace(floor=-math.inf) for one in requests]
        offers = [member.propose(unbounded, search) for member in self.members]
        outputs = [
            list(dict.fromkeys(one.step.output for own in row for one in own if one.complete))
            for row in zip(*offers, strict=True)
        ]
        scores = [
            _scores(member, requests, own, outputs)
            for member, own in zip(self.members, offers, strict=True)
        ]
        found = []
        for row, request in enumerate(requests):
            steps = [
                TraceStep(request.input, output, _log_mean([own[row][output] for own in scores]))
                for output in outputs[row]
            ]
            ranked = [Proposal(step, True, _rank(step, search)) for step in steps]
            ranked = sorted(ranked, key=lambda one: -one.rank) or offers[0][row]
            found.append([one for one in ranked if one.rank >= request.floor][: search.traces])
        return found


def together(members: Sequence[NetworkStepModel]) -> StepModel:
    return Ensemble(members) if len(members) > 1 else members[0]


def _scores(
    member: NetworkStepModel,
    requests: Sequence[StepRequest],
    offers: list[list[Proposal]],
    outputs: list[list[Tokens]],
) -> list[dict[Tokens, float]]:
    """For each request, this member's log-probability of each output."""
    scores = [{one.step.output: one.step.score for one in own if one.complete} for own in offers]
    missing = [
        (row, one) for row, all_ in enumerate(outputs) for one in all_ if one not in scores[row]
    ]
    steps = [Step(requests[row].input, one, (NOT_COPIED,) * len(one)) for row, one in missing]
    for (row, output), score in zip(missing, member.score(steps), strict=True):
        scores[row][output] = score
    return scores


def _log_mean(scores: list[float]) -> float:
    return min(float(np.logaddexp.reduce(scores)) - math.log(len(scores)), 0.0)


def _rank(step: TraceStep, search: Search) -> float:
    length = len(without_end(step.output)) + 1
    return step.score / length**search.length_penalty
