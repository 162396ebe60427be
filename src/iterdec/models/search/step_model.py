"""A network with its search, as a `StepModel`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from iterdec.core.steps import Step
from iterdec.core.trace import TraceStep
from iterdec.core.vocabulary import Vocabulary
from iterdec.loop.options import Search
from iterdec.loop.step_model import Proposal, Request
from iterdec.models.arithmetic import computing_on
from iterdec.models.batching import StepTable, by_length, inference_tokens
from iterdec.models.interface import AttentionMap, Hypothesis, Model
from iterdec.models.search.beam import beam_search
from iterdec.models.search.drafting import drafted
from iterdec.models.search.greedy import greedy

OUTPUT_ROOM = 8
"""A batch has room for this many times as many tokens of output as of input."""
FIRST_ROOM, ROOM_GROWTH = 32, 32


@dataclass(frozen=True)
class NetworkStepModel:
    network: Model
    vocabulary: Vocabulary
    threads: int = 1
    drafting: bool = True
    """It changes the speed and no result. Tests and benchmarks turn it off to show that."""

    def propose(self, requests: Sequence[Request], search: Search) -> list[list[Proposal]]:
        longest = self.network.longest_output
        limits = [min(one.max_length, longest(len(one.input))) for one in requests]
        unseen: list[dict[str, int]] = [{} for _ in requests]
        inputs = list(map(self.vocabulary.encode, (one.input for one in requests), unseen))
        with computing_on(self.threads), torch.inference_mode():
            if search.beam > 1:
                found = self._beam(inputs, limits, [one.floor for one in requests], search)
            else:
                best = self.network.compiled_greedy(inputs, limits) or self._greedy(inputs, limits)
                found = [[one] for one in best]
        return [
            [
                Proposal(
                    TraceStep(request.input, self.vocabulary.decode(one.ids, words), one.score),
                    one.complete,
                    one.rank(search.length_penalty),
                )
                for one in hypotheses
            ]
            for request, words, hypotheses in zip(requests, unseen, found, strict=True)
        ]

    def score(self, steps: Sequence[Step]) -> list[float]:
        """The log-probability of each step's output."""
        if not steps:
            return []
        table, scores = StepTable(steps, self.vocabulary), dict[int, float]()
        batches = by_length(range(len(table)), table.sizes(), inference_tokens(self.vocabulary))
        with computing_on(self.threads), torch.inference_mode():
            for batch in batches:
                losses = self.network.loss([table[index] for index in batch])
                scores.update(zip(batch, (-losses).tolist(), strict=True))
        return [scores[index] for index in range(len(table))]

    def attention_maps(self, step: Step) -> list[AttentionMap]:
        with computing_on(self.threads), torch.inference_mode():
            return self.network.attention_maps(StepTable([step], self.vocabulary)[0])

    def _beam(
        self, inputs: list[list[int]], limits: list[int], floors: list[float], search: Search
    ) -> list[list[Hypothesis]]:
        found: dict[int, list[Hypothesis]] = {}
        # The decoder holds a copy of an input for each place in the beam.
        room = inference_tokens(self.vocabulary) // search.beam
        for batch in by_length(range(len(inputs)), list(map(len, inputs)), room):
            results = beam_search(
                self.network.start([inputs[index] for index in batch]),
                [limits[index] for index in batch],
                search.beam,
                search.traces,
                search.length_penalty,
                [floors[index] for index in batch],
            )
            found.update(zip(batch, results, strict=True))
        return [found[index] for index in range(len(inputs))]

    def _greedy(self, inputs: list[list[int]], limits: list[int]) -> list[Hypothesis]:
        """Outputs that outgrow their room start again together, with more and in smaller batches.

        So one long output never keeps a nearly empty batch going, and the caches stay bounded.
        """
        found: dict[int, Hypothesis] = {}
        waiting, sizes = list(range(len(inputs))), list(map(len, inputs))
        rooms = [2 * size + FIRST_ROOM for size in sizes]
        while waiting:
            for batch in by_length(waiting, sizes, inference_tokens(self.vocabulary)):
                allowed = [min(rooms[index], limits[index]) for index in batch]
                results = self._greedy_batch([inputs[index] for index in batch], allowed)
                found.update(zip(batch, results, strict=True))
            waiting = [
                index
                for index in waiting
                if not found[index].complete and rooms[index] < limits[index]
            ]
            for index in waiting:
                rooms[index] = min(ROOM_GROWTH * rooms[index], limits[index])
                sizes[index] = max(sizes[index], rooms[index] // OUTPUT_ROOM)
        return [found[index] for index in range(len(inputs))]

    def _greedy_batch(self, inputs: list[list[int]], limits: list[int]) -> list[Hypothesis]:
        if self.drafting and (verifier := self.network.verifier(inputs)):
            return drafted(verifier, inputs, limits)
        return greedy(self.network.start(inputs), limits)
