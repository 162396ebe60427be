"""One source's way through the loop: the traces still going, and the best that have ended."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from iterdec.core.steps import (
    FeedbackRule,
    Tokens,
    Unit,
    between_steps,
    is_last,
    is_rewrite,
    normalised,
    without_end,
)
from iterdec.core.trace import Status, Trace, TraceStep
from iterdec.loop.options import Options
from iterdec.loop.step_model import Proposal, StepRequest


@dataclass(slots=True)
class _Branch:
    """A trace under way. Its rank is the sum of its steps' ranks, so it can only fall."""

    input: Tokens
    steps: list[TraceStep] = field(default_factory=list)
    outputs: list[Tokens] = field(default_factory=list)
    visited: set[Tokens] = field(default_factory=set)
    rank: float = 0.0

    def copy(self) -> "_Branch":
        return _Branch(self.input, [*self.steps], [*self.outputs], {*self.visited}, self.rank)


class _Ended(NamedTuple):
    rank: float
    trace: Trace


class Frontier:
    """The search for one source's `count` best answers."""

    def __init__(
        self, source: Tokens, feedback: FeedbackRule, unit: Unit, options: Options, count: int
    ) -> None:
        self._source, self._feedback, self._count = source, feedback, count
        self._unit, self._can_cycle = unit, repeats_for_ever(feedback)
        self._max_steps, self._max_length = options.steps_for(source), options.length_for(source)
        self._branches: list[_Branch] = []
        self._ended = [] if source else [_Ended(0.0, Trace(source, (), (), "empty"))]

    def start(self) -> None:
        """Set out from the source. Traces that ended on an earlier pass stay, to be beaten."""
        if self._source:
            self._branches = [_Branch(self._feedback.next_input(self._source, []))]

    def requests(self) -> list[StepRequest]:
        """The next step of each branch; none once the pass is over."""
        floor = self._floor()
        return [
            StepRequest(one.input, self._max_length, floor - one.rank) for one in self._branches
        ]

    def next_length(self) -> int:
        """Of the best branch's input."""
        return len(self._branches[0].input)

    def traces(self) -> list[Trace]:
        return [one.trace for one in self._ended]

    def advance(self, proposals: Iterator[list[Proposal]], width: int) -> bool:
        """Take the proposals for each request, keep `width` branches, and say if any is left."""
        moves = [
            (branch.rank + proposal.rank, branch, proposal)
            for branch in self._branches
            for proposal in next(proposals)
        ]
        moves.sort(key=itemgetter(0), reverse=True)
        self._branches = []
        for rank, branch, proposal in moves:
            if rank <= self._floor():
                break
            child = branch if len(moves) == 1 else branch.copy()  # Greedy search copies nothing.
            if status := self._extend(child, proposal):
                self._end(child, status)
            elif len(self._branches) < width and not self._is_outdone(child):
                self._branches.append(child)
        return bool(self._branches)

    def _floor(self) -> float:
        """The rank that a trace must beat to make the list."""
        return self._ended[-1].rank if len(self._ended) == self._count else -math.inf

    def _extend(self, branch: _Branch, proposal: Proposal) -> Status | None:
        """Add a step to the branch, and say how it ends, if it does."""
        branch.steps.append(proposal.step)
        branch.outputs.append(without_end(proposal.step.output))
        branch.visited.add(branch.input)
        branch.rank += proposal.rank
        if not proposal.complete:
            return "truncated"
        if is_last(proposal.step.output):
            return "halted"
        branch.input = self._feedback.next_input(self._source, list(branch.outputs))
        if len(branch.input) > self._max_length:
            return "truncated"
        if self._can_cycle and branch.input in branch.visited:
            return "cycle"
        return "did_not_halt" if len(branch.steps) >= self._max_steps else None

    def _is_outdone(self, branch: _Branch) -> bool:
        """Whether a better branch has reached the same state, and so the same answers."""
        inputs = [other.input for other in self._branches]
        return branch.input in inputs and is_rewrite(self._feedback)

    def _end(self, branch: _Branch, status: Status) -> None:
        """Keep the best trace for each answer, and one with no answer only if it beats them all."""
        answer = self._feedback.answer(list(branch.outputs)) if status == "halted" else ()
        trace = Trace(self._source, tuple(branch.steps), normalised(answer, self._unit), status)
        kept: dict[Tokens | None, _Ended] = {}
        for one in sorted([*self._ended, _Ended(branch.rank, trace)], key=lambda one: -one.rank):
            if one.trace.status == "halted":
                kept.setdefault(one.trace.answer, one)
            elif not kept:
                kept[None] = one
        self._ended = list(kept.values())[: self._count]


def repeats_for_ever(feedback: FeedbackRule) -> bool:
    """Whether a repeated input proves a cycle.

    A user's rule may depend on history that the input does not show. So does a history with
    separators: one empty output looks like none, but the next adds a separator.
    """
    rule = between_steps(feedback)
    return rule is not None and not (rule.rule == "all" and rule.separator)
