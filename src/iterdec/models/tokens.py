"""What all models that write a token at a time share, a user's own among them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.data.batching import EncodedStep
from iterdec.data.vocabulary import HALT, PAD, START, STOP, UNKNOWN
from iterdec.errors import InputError
from iterdec.models.interface import Decoder, Model

LONG = 256
"""Attention over more keys than this is computed for `BLOCK` queries at a time."""
BLOCK = 64


class TokenModel(Model):
    """The base of a model that predicts the next token. Write `__init__` and `forward`."""

    _copies = False
    """Whether `forward` gets the source's unseen words as they are, and has logits for them."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.label_smoothing = 0.0

    @abstractmethod
    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        """Logits for the token after each one of the prefix: [rows, prefix length, vocabulary].

        Both arguments are [rows, length] ids, padded on the right with 0. The source lies between
        a start and a stop marker, and the prefix opens with the start marker. The logits at a
        position must depend neither on later tokens of the prefix nor on padding.
        """

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        source, prefix, targets = self._batch(steps)
        log_probs = self(source, prefix).log_softmax(-1)
        expected = (*prefix.shape, self.vocabulary_size)
        if log_probs.shape != expected:
            raise InputError(f"forward gave the shape {tuple(log_probs.shape)}, not {expected}")
        smoothing = self.label_smoothing * self.training
        losses = token_losses(log_probs, targets, smoothing, self.vocabulary_size)
        return losses.where(targets != PAD, 0).sum(1)

    def start(self, inputs: Sequence[Sequence[int]]) -> Decoder:
        source = self._source(inputs)
        return TokenDecoder(self._reader(source), source, self.vocabulary_size)

    def hidden_matrices(self) -> list[Tensor]:
        outer = {
            id(module.weight)
            for module in self.modules()
            if isinstance(module, nn.Embedding)
            or (isinstance(module, nn.Linear) and module.out_features == self.vocabulary_size)
        }
        return [matrix for matrix in matrices_of(self.modules()) if id(matrix) not in outer]

    def _reader(self, source: Tensor) -> "Reader":
        return UncachedReader(self, source)

    def _batch(self, steps: Sequence[EncodedStep]) -> tuple[Tensor, Tensor, Tensor]:
        """The source, the prefix and the targets."""
        source = self._source([step.input for step in steps])
        prefix = self._pad([(START, *step.output[:-1]) for step in steps])
        outputs = self._pad([step.output for step in steps])
        targets = known(outputs, self.vocabulary_size)
        if self._copies:
            targets = outputs.where((outputs[..., None] == source[:, None]).any(-1), targets)
        return source, known(prefix, self.vocabulary_size), targets

    def _source(self, inputs: Sequence[Sequence[int]]) -> Tensor:
        source = self._pad([(START, *ids, STOP) for ids in inputs])
        return source if self._copies else known(source, self.vocabulary_size)

    def _pad(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return padded(rows).to(next(self.parameters()).device)


class Reader(Protocol):
    """A model part of the way through a batch of outputs, with whatever it caches."""

    def read(self, tokens: Tensor) -> Tensor:
        """Take one more token, [rows, 1], and return the next one's logits, [rows, 1, choices]."""

    def select(self, rows: Tensor) -> None:
        """Keep these rows, in this order."""


class UncachedReader:
    """Runs the model over the whole prefix for each token."""

    def __init__(self, model: TokenModel, source: Tensor) -> None:
        self._model, self._source, self._prefix = model, source, source[:, :0]

    def read(self, tokens: Tensor) -> Tensor:
        self._prefix = torch.cat([self._prefix, tokens], dim=1)
        return self._model(self._source, self._prefix)[:, -1:]

    def select(self, rows: Tensor) -> None:
        self._source, self._prefix = self._source[rows], self._prefix[rows]


class TokenDecoder:
    """A token model as a `Decoder`: each choice is an id."""

    def __init__(self, reader: Reader, source: Tensor, vocabulary: int) -> None:
        self._reader, self._vocabulary = reader, vocabulary
        self._written = torch.zeros_like(source[:, 0])
        self._last = self._written + START
        # Computed on demand, so that rows which the search drops cost nothing more.
        self._log_probs: Tensor | None = None

    def log_probs(self) -> Tensor:
        if self._log_probs is None:
            logits = self._reader.read(known(self._last, self._vocabulary)[:, None])[:, 0]
            # Not normalised again, so that an output's score is its loss with the sign changed.
            self._log_probs = decodable(logits.log_softmax(-1))
        return self._log_probs

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        self.log_probs()  # The reader must see every token.
        self._last, self._log_probs = choices, None
        complete = (choices == STOP) | (choices == HALT)
        self._written = self._written + ~complete
        return complete, self._written

    def select(self, rows: Tensor) -> None:
        self._reader.select(rows)
        self._last, self._written = self._last[rows], self._written[rows]
        if self._log_probs is not None:
            self._log_probs = self._log_probs[rows]

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        return list(choices)


def token_losses(log_probs: Tensor, targets: Tensor, smoothing: float, vocabulary: int) -> Tensor:
    """Label smoothing spreads over the vocabulary, and not over any unseen words after it."""
    losses = -log_probs.gather(-1, targets[..., None])[..., 0]
    return losses.lerp(-log_probs[..., :vocabulary].mean(-1), smoothing) if smoothing else losses


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    table = np.full((len(rows), max(map(len, rows))), PAD, dtype=np.int64)
    for row, ids in zip(table, rows, strict=True):
        row[: len(ids)] = ids
    return torch.from_numpy(table)


def known(ids: Tensor, vocabulary: int) -> Tensor:
    return ids.where(ids < vocabulary, UNKNOWN)


def decodable(scores: Tensor) -> Tensor:
    """The scores, with -inf for `PAD`, `UNKNOWN` and `START`, which are the ids below `STOP`."""
    return F.pad(scores[..., STOP:], (STOP, 0), value=-torch.inf)


def matrices_of(modules: Iterable[nn.Module]) -> list[Tensor]:
    """The trained matrices of those modules that are linear, recurrent or attention, once each."""
    matrices: dict[int, Tensor] = {
        id(value): value
        for module in modules
        if isinstance(module, nn.Linear | nn.RNNBase | nn.RNNCellBase | nn.MultiheadAttention)
        for value in module.parameters()
        if value.requires_grad and value.ndim == 2 and min(value.shape) > 1
    }
    return list(matrices.values())


def in_blocks(attend: Callable[..., Tensor], module: nn.Module | None, *inputs: Tensor) -> Tensor:
    """`attend(block, *inputs)` for all queries, in memory that grows linearly on long inputs.

    The inputs begin with queries and keys which, like the result, have positions on their last
    axis but one. `module` holds any parameters that `attend` uses.
    """
    if inputs[1].shape[-2] <= LONG:
        return attend(slice(None), *inputs)
    parameters = () if module is None else module.parameters()
    return _InBlocks.apply(  # type: ignore[no-untyped-call]
        attend, len(inputs), *inputs, *parameters
    )


class _InBlocks(torch.autograd.Function):
    """The backward pass computes each block again.

    Torch's checkpointing leaves a graph for each block, which fragments the heap by gigabytes.
    """

    @staticmethod
    def forward(ctx: Any, attend: Callable[..., Tensor], count: int, *tensors: Tensor) -> Tensor:
        length = tensors[0].shape[-2]
        ctx.attend, ctx.parameters = attend, tensors[count:]
        ctx.blocks = [slice(start, start + BLOCK) for start in range(0, length, BLOCK)]
        ctx.save_for_backward(*tensors[:count])
        for block in ctx.blocks:
            piece = attend(block, *tensors[:count])
            if block.start == 0:
                result = piece.new_empty(*piece.shape[:-2], length, piece.shape[-1])
            result[..., block, :] = piece
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [tensor.detach().requires_grad_() for tensor in ctx.saved_tensors]
        tensors = [*inputs, *ctx.parameters]
        totals = {tensor: torch.zeros_like(tensor) for tensor in tensors if tensor.requires_grad}
        for block in ctx.blocks:
            with torch.enable_grad():
                piece = ctx.attend(block, *inputs)
            parts = torch.autograd.grad(
                piece, list(totals), gradient[..., block, :], materialize_grads=True
            )
            for total, part in zip(totals.values(), parts, strict=True):
                total += part
        return None, None, *map(totals.get, tensors)
