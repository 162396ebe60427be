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

BATCH_TOKENS = 4096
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
        decoded = iter(self._decode(rest))
        return [next(decoded) if found is None else found for found in recalled]

    def _recall(self, request: Request) -> list[Proposal] | None:
        """The steps found for the same input, unless another limit or floor could change them."""
        asked, proposals = self._known[request.input]
        if asked == request:
            return proposals
        if self._search.beam > 1 or not proposals[0].complete:
            return None
        fits = len(without_end(proposals[0].step.output)) <= request.max_length
        return proposals if fits else None

    @torch.inference_mode()
    def _decode(self, requests: Sequence[Request]) -> list[list[Proposal]]:
        proposals: list[list[Proposal]] = [[] for _ in requests]
        lengths = [len(request.input) for request in requests]
        # The decoder holds a copy of an input for each place in the beam.
        for batch in by_length(range(len(requests)), lengths, BATCH_TOKENS // self._search.beam):
            asked = [requests[index] for index in batch]
            unseen: list[dict[str, int]] = [{} for _ in batch]
            ids = list(map(self._vocabulary.encode, (one.input for one in asked), unseen))
            for index, words, found in zip(batch, unseen, self._find(ids, asked), strict=True):
                for one in found:
                    output = self._vocabulary.decode(one.ids, words)
                    step = TraceStep(requests[index].input, output, one.score)
                    rank = one.rank(self._search.length_penalty)
                    proposals[index].append(Proposal(step, one.complete, rank))
        return proposals

    def _find(self, ids: list[list[int]], requests: list[Request]) -> list[list[Hypothesis]]:
        search, max_lengths = self._search, [request.max_length for request in requests]
        if search.beam > 1:
            floors = [request.floor for request in requests]
            widths = search.beam, search.traces
            decoder = self._model.start(ids)
            return beam_search(decoder, max_lengths, *widths, search.length_penalty, floors)
        if self._drafting and (verifier := self._model.verifier(ids)):
            return [[best] for best in drafted(verifier, ids, max_lengths)]
        return [[best] for best in greedy(self._model.start(ids), max_lengths)]
