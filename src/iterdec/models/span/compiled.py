"""The span model's prediction and alignment by the C kernel."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from boltons.iterutils import chunked
from torch import Tensor, nn

from iterdec.core.vocabulary import PAD, START, STOP
from iterdec.models.batching import EncodedStep
from iterdec.models.ids import padded
from iterdec.models.interface import Hypothesis
from iterdec.models.kernels import Kernels, addresses
from iterdec.models.span.actions import EMIT, Actions
from iterdec.models.span.words import Words

ROWS = 256
"""In one call, which Ctrl-C must wait for."""
NOISES = 4096
"""As in span_alignment.h."""


class Shape(NamedTuple):
    """As in span_encoder.h."""

    vocabulary: int
    hidden: int
    radius: int
    layers: int
    passes: int


class Rules(NamedTuple):
    """As in span_alignment.h."""

    beam: int
    action_cost: int
    sure: int


class Compiled:
    """The kernel reads the network's weights where they lie, so this must not outlive a call."""

    def __init__(self, kernels: Kernels, network: nn.Module, shape: Shape, heads: int) -> None:
        self._kernels, weights = kernels, list(network.parameters())
        self._width, self._heads = weights[0].shape[1], heads
        self._model = addresses(weights), torch.tensor(shape)

    def encode(self, inputs: Sequence[Sequence[int]]) -> Tensor:
        """[rows, length, width], with zeros for padding."""
        shape = len(inputs), max(map(len, inputs)) + 2, self._width
        states = torch.zeros(shape, dtype=torch.float32, device="cpu")
        self._call("encode", inputs, states)
        return states

    def greedy(self, inputs: Sequence[Sequence[int]], limits: Sequence[int]) -> list[Hypothesis]:
        parts = zip(chunked(inputs, ROWS), chunked(limits, ROWS), strict=True)
        return [one for part in parts for one in self._greedy(*part)]

    def align(
        self,
        steps: Sequence[EncodedStep],
        states: Tensor,
        rules: Rules,
        words: Words,
        noise: float,
        luck: Tensor,
    ) -> Actions:
        """Of each step's programs, the one that scores best with its `luck`, [rows, beam]."""
        inputs, outputs = [step.input for step in steps], padded([step.output for step in steps])
        states = states[:, : max(map(len, inputs)) + 2].contiguous()
        noises = states.new_zeros(NOISES + self._heads * states.shape[1])
        if noise:
            noises.normal_(std=noise)
        table = torch.tensor([EMIT, PAD, 0, 0]).repeat(*outputs.shape, 1)
        wanted = outputs, outputs.shape[1], torch.tensor(rules)
        scoring = addresses(words), len(words.biases), noises, luck
        self._call("align", inputs, states, *wanted, *scoring, table)
        counts = ((table[..., 0] != EMIT) | (table[..., 1] != PAD)).sum(1)
        if not counts.all():
            raise FloatingPointError("the model's scores are no numbers")
        return Actions(*table[:, : int(counts.max())].unbind(-1))

    def _greedy(self, inputs: Sequence[Sequence[int]], limits: list[int]) -> list[Hypothesis]:
        ids = np.empty(sum(limits) + len(limits), np.int64)
        found, scores = np.empty((len(inputs), 3), np.int64), np.empty(len(inputs), np.float32)
        results = map(torch.from_numpy, (ids, found, scores))
        self._call("greedy", inputs, torch.tensor(limits), max(limits), *results)
        return [
            Hypothesis(ids[start:end].tolist(), score, bool(complete))
            for (start, end, complete), score in zip(found.tolist(), scores.tolist(), strict=True)
        ]

    def _call(self, name: str, inputs: Sequence[Sequence[int]], *rest: Tensor | int) -> None:
        lengths = [len(one) + 2 for one in inputs]
        marked = chain.from_iterable((START, *one, STOP) for one in inputs)
        ids = torch.from_numpy(np.fromiter(marked, np.int64, sum(lengths)))
        rows = len(inputs), torch.tensor(lengths), ids, max(lengths)
        if self._kernels.call(name, *self._model, *rows, *rest):
            raise MemoryError
