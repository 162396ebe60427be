"""A machine as a `Model`. It is found by search, and has one answer for each input."""

import math
from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import MAX_TOKENS, differing
from iterdec.core.vocabulary import HALT, RESERVED
from iterdec.models.batching import EncodedStep, StepTable
from iterdec.models.cursors.program import END, OTHER, Machine, Program, Row, Run
from iterdec.models.cursors.search import search
from iterdec.models.interface import AttentionMap, HiddenStep, Model
from iterdec.models.kernels import kernels_of

LONGEST_ROW = 600
"""Longer rows are not learned from. The kernel's table of counts relies on that."""
UNSEEN = 2**32
"""Added to an id past the vocabulary, this gives a code that no word has."""
UNSURE = math.log(0.1)
"""For a run that came to a cell which training never did, or that left out an unseen word."""


class Cursors(Model):
    codes: Tensor
    """For each id."""
    program: Tensor
    table: Tensor
    """Rows of a register, a cell, a code and the next register."""

    def __init__(self, settings: Settings, vocabulary: int, _: object) -> None:
        super().__init__()
        self._settings = settings
        self.trust = nn.Parameter(torch.zeros(()))  # The log-odds that an answer is right.
        self.register_buffer("codes", OTHER + torch.arange(vocabulary))
        self.register_buffer("program", torch.tensor(Program().numbers()))
        self.register_buffer("table", torch.zeros(0, 4, dtype=torch.int64))
        self.refresh()

    def _load_from_state_dict(self, weights: dict[str, Tensor], *rest: Any) -> None:
        self.table = self.table.new_zeros(len(weights.get("table", ())), 4)
        super()._load_from_state_dict(weights, *rest)
        self.refresh()

    def refresh(self) -> None:
        """After any change to the buffers."""
        table = {(old, cell): (code, new) for old, cell, code, new in self.table.tolist()}
        self.machine = Machine(Program.of(self.program.tolist()), table)
        self._codes = self.codes.tolist()
        self.ids = {code: id_ for id_, code in enumerate(self._codes)} | {END: HALT}

    def study(self, steps: StepTable) -> None:
        if not (kernels := kernels_of("cursors")):
            raise InputError("the cursors need a C compiler, `cc`; install one, or enable kernels")
        words, settings, olds = steps.vocabulary.words, self._settings, self.codes.tolist()
        counts = Counter(id_ for id_ in steps.all_inputs if RESERVED <= id_ < len(self.codes))
        common = sorted(dict(counts.most_common(OTHER - 2)), key=lambda id_: words[id_ - RESERVED])
        self.codes = OTHER + torch.arange(len(self.codes))
        self.codes[common] = torch.arange(2, len(common) + 2)
        self.refresh()
        short = (one for one in steps if len(one.input) + len(one.output) <= LONGEST_ROW)
        short = (one for one in short if max(one.output) < len(self.codes))  # Known words only.
        rows = {Row(self._tape(one.input), self._tape(one.output[:-1])[1:-1]): 0 for one in short}
        if not rows:
            raise InputError(f"the cursors model learns from rows of up to {LONGEST_ROW} tokens")
        limits = settings.rounds, settings.seconds or math.inf
        earlier = self.machine.program.recoded(dict(zip(self._codes, olds, strict=True)))
        found = search([*rows], earlier, kernels, Random(f"cursors {settings.seed}"), *limits)
        self.program = torch.tensor(found.machine.program.numbers())
        cells = [(*key, *entry) for key, entry in found.machine.table.items()]
        self.table = torch.tensor(cells, dtype=torch.int64).view(-1, 4)
        self.trust.data = torch.tensor((found.share * len(rows) + 1) / (len(rows) + 2)).logit()
        self.refresh()

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        offer = self.start([one.input for one in steps])
        pairs = zip(offer.outputs, steps, strict=True)
        slips = offer.scores.new_tensor([self._slip(own, [*one.output]) for own, one in pairs])
        return (nn.functional.softplus(self.trust) + slips).where(slips > 0, -offer.scores)

    def start(self, inputs: Sequence[Sequence[int]]) -> "Offer":
        runs = list(map(self._run, inputs))
        outputs = [
            [] if one.answer is None else [*map(self._id, (*one.answer, END))] for one in runs
        ]
        doubts = self.trust.new_tensor([UNSURE * (not one.is_sure) for one in runs])
        return Offer(outputs, nn.functional.logsigmoid(self.trust) + doubts)

    def start_barred(self, inputs: Sequence[Sequence[int]], barred: Tensor) -> "Offer":
        offer = self.start(inputs)
        is_out = offer.writing(barred)
        offer.outputs = [[] if is_out[row] else ids for row, ids in enumerate(offer.outputs)]
        return offer

    def hidden_steps(self, ids: Sequence[int]) -> list[HiddenStep]:
        return [
            HiddenStep((at.a - 1, at.b - 1), at.state, register, self._id(code) * at.writes)
            for at, register, code in self._run(ids).steps
        ]

    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        """Where each cursor stood as each token was written."""
        places = [one.places for one in self.hidden_steps(step.input) if one.written]
        tokens = places[: len(step.output) - 1][:: -1 if self.machine.program.backward else 1]
        weights = torch.zeros(2, len(step.output), len(step.input) + 1)  # The last is an edge.
        for row, (a, b) in enumerate(tokens + places[-1:]):
            weights[0, row, a] = weights[1, row, b] = 1
        pairs = zip("AB", weights[..., :-1], strict=True)
        return [AttentionMap(f"cursor {name}", "output", own) for name, own in pairs]

    def hidden_matrices(self) -> list[Tensor]:
        return []

    def _run(self, ids: Sequence[int]) -> Run:
        run = self.machine.run(tape := self._tape(ids), MAX_TOKENS)
        read, kept = (sum(code >= UNSEEN for code in one) for one in (tape, run.answer or ()))
        return run._replace(is_sure=run.is_sure and kept >= read)

    def _slip(self, own: list[int], other: list[int]) -> float:
        """The nats to make `other` by replacing a stretch of its own answer with random words.

        Were a typo to cost a whole answer, a network would beat a right program in the trials.
        """
        if own == other:
            return 0
        words = len(differing(own, other)[1]) + 1
        return 2 * math.log(len(own) + 1) + words * math.log(len(self.codes))

    def _tape(self, ids: Sequence[int]) -> tuple[int, ...]:
        codes = self._codes
        return 0, *(codes[id_] if id_ < len(codes) else UNSEEN + id_ for id_ in ids), 1

    def _id(self, code: int) -> int:
        return self.ids.get(code, code - UNSEEN)


class Offer:
    """A decoder with one choice. Where a machine has no answer, it passes any limit."""

    def __init__(self, outputs: list[list[int]], scores: Tensor) -> None:
        self.outputs, self.scores = outputs, scores
        self._rows = torch.arange(len(outputs), device=scores.device)

    def log_probs(self) -> Tensor:
        return self.scores[self._rows, None]

    def writing(self, words: Tensor) -> Tensor:
        rows = enumerate(self._rows.tolist())
        return torch.stack([words[row, self.outputs[own], 0].any() for row, own in rows])[:, None]

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        outputs = map(self.outputs.__getitem__, self._rows.tolist())
        lengths = choices.new_tensor([len(one) - 1 if one else MAX_TOKENS + 1 for one in outputs])
        return torch.ones_like(choices, dtype=torch.bool), lengths

    def select(self, rows: Tensor) -> None:
        self._rows = self._rows[rows]

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        return self.outputs[index]
