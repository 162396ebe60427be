"""Steps that were found before are not searched for again."""

from collections.abc import Sequence

from iterdec.core.steps import Tokens, without_end
from iterdec.loop.options import Search
from iterdec.loop.step_model import Proposal, StepModel, StepRequest

REMEMBERED_TOKENS = 2**18


class Memo:
    """Remembers recent steps, so the model must not change while it is in use."""

    def __init__(self, model: StepModel, search: Search) -> None:
        self._model, self._search = model, search
        self._known: dict[Tokens, tuple[StepRequest, list[Proposal]]] = {}
        self._known_tokens = 0

    def propose(self, requests: Sequence[StepRequest]) -> list[list[Proposal]]:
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

    def _recall(self, request: StepRequest) -> list[Proposal] | None:
        """The steps found for the same input, unless another limit or floor could change them."""
        asked, proposals = self._known[request.input]
        if asked == request:
            return proposals
        if self._search.beam > 1 or not proposals[0].complete:
            return None
        fits = len(without_end(proposals[0].step.output)) <= request.max_length
        return proposals if fits else None

    def _decode(self, requests: Sequence[StepRequest]) -> list[list[Proposal]]:
        return self._model.propose(requests, self._search) if requests else []
