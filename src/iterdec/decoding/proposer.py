"""From step inputs, as text, to the model's best outputs: in batches, and each input once."""

from collections.abc import Sequence

import torch

from iterdec.data.batching import by_length
from iterdec.data.vocabulary import Vocabulary
from iterdec.decoding.beam import beam_search
from iterdec.decoding.drafting import drafted
from iterdec.decoding.frontier import Proposal, Request
from iterdec.decoding.options import Search
from iterdec.decoding.search import Hypothesis, greedy
from iterdec.decoding.trace import TraceStep
from iterdec.models.interface import Model
from iterdec.steps import Tokens, without_end

BATCH_TOKENS = 8192
"""Of a batch's inputs."""
OUTPUT_TOKENS = 2**16
"""Of the room for its outputs."""
FIRST_ROOM, ROOM_GROWTH = 32, 32
REMEMBERED_TOKENS = 2**18


class Proposer:
    """Remembers recent steps, so the model's weights must not change while it is in use."""

    def __init__(
        self, model: Model, vocabulary: Vocabulary, search: Search, drafting: bool
    ) -> None:
        self._model, self._vocabulary = model, vocabulary
        self._search, self._drafting = search, drafting
        self._known: dict[Tokens, tuple[Request, list[Proposal]]] = {}
        self._known_tokens = 0

    def propose(self, requests: Sequence[Request]) -> list[list[Proposal]]:
        """For each request, as many steps as the search keeps traces, best first."""
        if self._known_tokens > REMEMBERED_TOKENS:
            self._known, self._known_tokens = {}, 0
        new = list({one.input: one for one in requests if one.input not in self._known}.values())
        for request, proposals in zip(new, self._decode(new), strict=True):
            self._known[request.input] = request, proposals
            self._known_tokens += len(request.input) + sum(len(p.step.output) for p in proposals)
        recalled = [self._recall(request) for request in requests]
        rest = [one for one, found in zip(requests, recalled, strict=True) if found is None]
        rest = list(dict.fromkeys(rest))
        decoded = dict(zip(rest, self._decode(rest), strict=True))
        return [
            decoded[one] if found is None else found
            for one, found in zip(requests, recalled, strict=True)
        ]

    def _recall(self, request: Request) -> list[Proposal] | None:
        """The steps found for the same input, unless another limit or floor could change them."""
        asked, proposals = self._known[request.input]
        if asked == request:
            return proposals
        if self._search.beam > 1 or not proposals[0].complete:
            return None
        fits = len(without_end(proposals[0].step.output)) <= request.max_length
        return proposals if fits else None

    def _decode(self, requests: Sequence[Request]) -> list[list[Proposal]]:
        unseen: list[dict[str, int]] = [{} for _ in requests]
        inputs = list(map(self._vocabulary.encode, (one.input for one in requests), unseen))
        with torch.inference_mode():
            found = (self._beam if self._search.beam > 1 else self._greedy)(inputs, requests)
        return [
            [
                Proposal(
                    TraceStep(request.input, self._vocabulary.decode(one.ids, words), one.score),
                    one.complete,
                    one.rank(self._search.length_penalty),
                )
                for one in hypotheses
            ]
            for request, words, hypotheses in zip(requests, unseen, found, strict=True)
        ]

    def _beam(self, inputs: list[list[int]], requests: Sequence[Request]) -> list[list[Hypothesis]]:
        search = self._search
        found: dict[int, list[Hypothesis]] = {}
        # The decoder holds a copy of an input for each place in the beam.
        room = BATCH_TOKENS // search.beam
        for batch in by_length(range(len(inputs)), list(map(len, inputs)), room):
            results = beam_search(
                self._model.start([inputs[index] for index in batch]),
                [requests[index].max_length for index in batch],
                search.beam,
                search.traces,
                search.length_penalty,
                [requests[index].floor for index in batch],
            )
            found.update(zip(batch, results, strict=True))
        return [found[index] for index in range(len(inputs))]

    def _greedy(
        self, inputs: list[list[int]], requests: Sequence[Request]
    ) -> list[list[Hypothesis]]:
        """Outputs that outgrow their room start again together, with more and in smaller batches.

        So one long output never keeps a nearly empty batch going, and the caches stay bounded.
        """
        found: dict[int, Hypothesis] = {}
        waiting, sizes = list(range(len(inputs))), list(map(len, inputs))
        rooms = [2 * size + FIRST_ROOM for size in sizes]
        while waiting:
            for batch in by_length(waiting, sizes, BATCH_TOKENS):
                limits = [min(rooms[index], requests[index].max_length) for index in batch]
                results = self._greedy_batch([inputs[index] for index in batch], limits)
                found.update(zip(batch, results, strict=True))
            waiting = [
                index
                for index in waiting
                if not found[index].complete and rooms[index] < requests[index].max_length
            ]
            for index in waiting:
                rooms[index] = min(ROOM_GROWTH * rooms[index], requests[index].max_length)
                sizes[index] = max(sizes[index], rooms[index] * BATCH_TOKENS // OUTPUT_TOKENS)
        return [[found[index]] for index in range(len(inputs))]

    def _greedy_batch(self, inputs: list[list[int]], limits: list[int]) -> list[Hypothesis]:
        if self._drafting and (verifier := self._model.verifier(inputs)):
            return drafted(verifier, inputs, limits)
        return greedy(self._model.start(inputs), limits)
