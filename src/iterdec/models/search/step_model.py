"""A network with its search, as a `StepModel`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import torch
from torch import Tensor

from iterdec.core.alphabet import Alphabet
from iterdec.core.kinds import KindsVocabulary
from iterdec.core.steps import Step, Tokens
from iterdec.core.trace import TraceStep
from iterdec.core.vocabulary import Vocabulary
from iterdec.loop.options import Search
from iterdec.loop.step_model import Proposal, StepRequest
from iterdec.models.arithmetic import computing_on
from iterdec.models.batching import StepTable, by_length, inference_tokens
from iterdec.models.interface import AttentionMap, Decoder, HiddenStep, Hypothesis, Model
from iterdec.models.search.barring import BarredDecoder, barred_words, with_unseen
from iterdec.models.search.beam import beam_search
from iterdec.models.search.drafting import drafted
from iterdec.models.search.greedy import greedy

OUTPUT_ROOM = 8
"""A batch has room for this many times as many tokens of output as of input."""
FIRST_ROOM, ROOM_GROWTH = 32, 32

Unseen = list[dict[str, int]]
"""The ids of each input's words that the vocabulary lacks."""


@dataclass(frozen=True)
class NetworkStepModel:
    network: Model
    vocabulary: Vocabulary
    threads: int = 1
    drafting: bool = True
    """It changes the speed and no result. Tests and benchmarks turn it off to show that."""
    alphabet: Alphabet | None = None
    """None if the network may write any token."""

    def propose(self, requests: Sequence[StepRequest], search: Search) -> list[list[Proposal]]:
        fitting = [len(one.input) <= self.network.longest_input for one in requests]
        found = iter(self._propose([*compress(requests, fitting)], search))
        return [
            next(found) if fits else [Proposal(TraceStep(one.input, (), 0.0), False, 0.0)]
            for one, fits in zip(requests, fitting, strict=True)
        ]

    def _propose(self, requests: Sequence[StepRequest], search: Search) -> list[list[Proposal]]:
        longest = self.network.longest_output
        limits = [min(one.max_length, longest(len(one.input))) for one in requests]
        unseen: list[dict[str, int]] = [{} for _ in requests]
        read = (self._read(one.input) for one in requests)
        inputs = list(map(self.vocabulary.encode, read, unseen))
        with computing_on(self.threads), torch.inference_mode():
            if search.beam > 1:
                found = self._beam(inputs, unseen, limits, [one.floor for one in requests], search)
            else:
                found = [[one] for one in self._greedy(inputs, unseen, limits)]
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
        table, scores = self._table(steps), dict[int, float]()
        batches = by_length(range(len(table)), table.sizes(), inference_tokens(self.vocabulary))
        with computing_on(self.threads), torch.inference_mode():
            for batch in batches:
                losses = self.network.loss([table[index] for index in batch])
                scores.update(zip(batch, (-losses).tolist(), strict=True))
        return [scores[index] for index in range(len(table))]

    def attention_maps(self, step: Step) -> list[AttentionMap]:
        with computing_on(self.threads), torch.inference_mode():
            return self.network.attention_maps(self._table([step])[0])

    def hidden_steps(self, source: Tokens) -> list[tuple[HiddenStep, Tokens]]:
        """Each with what it writes."""
        unseen: dict[str, int] = {}
        found = self.network.hidden_steps(self.vocabulary.encode(self._read(source), unseen))
        return [(one, self.vocabulary.decode(filter(None, [one.written]), unseen)) for one in found]

    def _read(self, tokens: Tokens) -> Tokens:
        return self.alphabet.read(tokens) if self.alphabet else tokens

    def _table(self, steps: Sequence[Step]) -> StepTable:
        return StepTable(
            (replace(one, input=self._read(one.input)) for one in steps), self.vocabulary
        )

    @cached_property
    def _barred(self) -> Tensor:
        assert self.alphabet
        has_cases = isinstance(self.vocabulary, KindsVocabulary)
        return barred_words(self.alphabet, self.vocabulary.words, has_cases)

    def _start(self, inputs: list[list[int]], unseen: Unseen) -> Decoder:
        network = self.network
        if not self.alphabet:
            return network.start(inputs)
        barred = with_unseen(self._barred, self.alphabet, unseen)
        return network.start_barred(inputs, barred) or BarredDecoder(network.start(inputs), barred)

    def _is_barred(self, found: Hypothesis, unseen: dict[str, int]) -> bool:
        alphabet, spell = self.alphabet, self.vocabulary.decode
        return alphabet is not None and not all(map(alphabet.allows, spell(found.ids, unseen)))

    def _beam(
        self,
        inputs: list[list[int]],
        unseen: Unseen,
        limits: list[int],
        floors: list[float],
        search: Search,
    ) -> list[list[Hypothesis]]:
        found: dict[int, list[Hypothesis]] = {}
        # The decoder holds a copy of an input for each place in the beam.
        room = inference_tokens(self.vocabulary) // search.beam
        for batch in by_length(range(len(inputs)), list(map(len, inputs)), room):
            results = beam_search(
                self._start([inputs[index] for index in batch], [unseen[index] for index in batch]),
                [limits[index] for index in batch],
                search.beam,
                search.traces,
                search.length_penalty,
                [floors[index] for index in batch],
            )
            found.update(zip(batch, results, strict=True))
        return [found[index] for index in range(len(inputs))]

    def _greedy(
        self, inputs: list[list[int]], unseen: Unseen, limits: list[int]
    ) -> list[Hypothesis]:
        """Outputs that outgrow their room start again together, with more and in smaller batches.

        So one long output never keeps a nearly empty batch going, and the caches stay bounded.
        """
        found = dict(enumerate(self.network.compiled_greedy(inputs, limits) or ()))
        # A kernel knows of no bar, which changes an output only where it would hold such a token.
        waiting = [
            index
            for index in range(len(inputs))
            if index not in found or self._is_barred(found[index], unseen[index])
        ]
        sizes = list(map(len, inputs))
        rooms = [2 * size + FIRST_ROOM for size in sizes]
        # Starting again would not be worth a little more room.
        rooms = [most if most < 2 * own else own for own, most in zip(rooms, limits, strict=True)]
        while waiting:
            for batch in by_length(waiting, sizes, inference_tokens(self.vocabulary)):
                allowed = [min(rooms[index], limits[index]) for index in batch]
                own = [inputs[index] for index in batch], [unseen[index] for index in batch]
                results = self._greedy_batch(*own, allowed)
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

    def _greedy_batch(
        self, inputs: list[list[int]], unseen: Unseen, limits: list[int]
    ) -> list[Hypothesis]:
        if self.drafting and (verifier := self.network.verifier(inputs)):
            found = drafted(verifier, inputs, limits)
            if not any(map(self._is_barred, found, unseen)):
                return found
        return greedy(self._start(inputs, unseen), limits)
