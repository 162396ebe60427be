"""The iterative loop: decode a step, build the next input, and stop at `END`."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from iterdec.core.notation import Notation
from iterdec.core.steps import FeedbackRule, Tokens
from iterdec.core.trace import Trace, TraceStep
from iterdec.loop.frontier import Frontier
from iterdec.loop.memo import Memo
from iterdec.loop.options import GREEDY, Options, Search
from iterdec.loop.step_model import Proposal, StepModel, StepRequest
from iterdec.loop.threads import OVERHEAD, Check, in_threads

LIVE_TOKENS = 2**16
"""Sources are let in until their next inputs hold this many tokens, under greedy search."""
HELD_TOKENS = 2**21
"""Nor are any let in while the traces that are not yet handed out hold this many."""
OBJECTS_BETWEEN_PASSES = 100_000


@dataclass(frozen=True)
class Predictor:
    """A model in the loop. It is given sources and nothing else."""

    model: StepModel
    feedback: FeedbackRule
    notation: Notation = Notation()  # noqa: RUF009 (frozen)
    threads: int = 1
    """Above 1, the model and the feedback rule are called from several threads at once."""

    def trace(self, sources: Iterable[Tokens], options: Options = GREEDY) -> Iterator[Trace]:
        """The best trace for each source, in order."""
        return (traces[0] for traces in self.nbest(sources, options, 1))

    def nbest(
        self, sources: Iterable[Tokens], options: Options, count: int
    ) -> Iterator[list[Trace]]:
        """From 1 to `count` traces for each source, in order, best first, with distinct answers.

        Only the first can be a trace that did not halt. A count above 1 searches across steps,
        with a beam at least that wide. Sources are read as there is room for them.
        """
        widened = options.for_nbest(count)

        def answer(own: Iterable[Tokens], check: Check) -> Iterator[list[Trace]]:
            return _Pool(self, widened, count, check).answer(own)

        return in_threads(answer, sources, len, self.threads)

    def step(
        self, inputs: Sequence[Tokens], max_lengths: Sequence[int], search: Search = GREEDY
    ) -> list[tuple[TraceStep, bool]]:
        """The best step from each input, and whether its output was completed within the limit."""

        def propose(own: Iterable[StepRequest], _: Check) -> list[list[Proposal]]:
            return Memo(self.model, replace(search, across_steps=False)).propose([*own])

        requests = [StepRequest(*pair) for pair in zip(inputs, max_lengths, strict=True)]
        found = in_threads(propose, requests, lambda one: len(one.input), self.threads)
        return [(best.step, best.complete) for (best,) in found]


@dataclass(slots=True)
class _Entry:
    frontier: Frontier
    tokens: int
    """Of its source and its steps so far."""
    done: bool = False


class _Pool:
    """Sources that take their steps together. A new one joins as soon as another leaves room."""

    def __init__(self, predictor: Predictor, options: Options, count: int, check: Check) -> None:
        self._check = check
        feedback, unit = predictor.feedback, predictor.notation.answer
        self._frontier = partial(
            Frontier, feedback=feedback, unit=unit, options=options, count=count
        )
        # A quick first trace sets a floor, which spares most of the search for runners-up.
        passes = [replace(options, across_steps=False)] * (options.traces > 1) + [options]
        self._passes = [(one.traces, Memo(predictor.model, one)) for one in passes]
        self._active: list[list[_Entry]] = [[] for _ in passes]
        self._order: deque[_Entry] = deque()
        # Every trace of a source is offered as many steps as there are traces.
        self._room = LIVE_TOKENS / options.traces**2
        self._live = self._held = 0

    def answer(self, sources: Iterable[Tokens]) -> Iterator[list[Trace]]:
        for source in sources:
            self._add(source)
            while self._live >= self._room or self._held >= HELD_TOKENS:
                yield from self._advance()
        while self._order:
            yield from self._advance()

    def _add(self, source: Tokens) -> None:
        frontier = self._frontier(source)
        frontier.start()
        entry = _Entry(frontier, len(source) + OVERHEAD)
        self._active[0].append(entry)
        self._order.append(entry)
        self._live += entry.tokens
        self._held += entry.tokens

    def _advance(self) -> Iterator[list[Trace]]:
        """Take one step for every source, and hand out those at the front that have finished."""
        self._check()
        with rare_collection():
            self._step()
        while self._order and self._order[0].done:
            entry = self._order.popleft()
            self._held -= entry.tokens
            yield entry.frontier.traces()

    def _step(self) -> None:
        self._live = 0
        for index, (width, memo) in enumerate(self._passes):
            entries, self._active[index] = self._active[index], []
            requests = [request for entry in entries for request in entry.frontier.requests()]
            proposals = iter(memo.propose(requests))
            for entry in entries:
                if entry.frontier.advance(proposals, width):
                    self._keep(entry, index)
                elif index + 1 < len(self._passes):
                    entry.frontier.start()
                    self._active[index + 1].append(entry)
                else:
                    entry.done = True

    def _keep(self, entry: _Entry, index: int) -> None:
        tokens = entry.frontier.next_length() + OVERHEAD
        entry.tokens += tokens
        self._held += tokens
        self._live += tokens
        self._active[index].append(entry)


@contextmanager
def rare_collection() -> Iterator[None]:
    """Traces are many small objects without cycles, so the collector's passes are wasted."""
    before = gc.get_threshold()[0]
    if raises := 0 < before < OBJECTS_BETWEEN_PASSES:  # Else the user or another thread set it.
        gc.set_threshold(OBJECTS_BETWEEN_PASSES)
    try:
        yield
    finally:
        if raises:
            gc.set_threshold(before)
