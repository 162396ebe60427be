"""Recurrent encoder-decoders, with Bahdanau's or Luong's attention or none."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import PAD
from iterdec.models.batching import EncodedStep
from iterdec.models.blocks import in_blocks
from iterdec.models.ids import make_decodable
from iterdec.models.interface import AttentionMap, matrices_of
from iterdec.models.tokens import TokenModel
from iterdec.models.user_code import UserCode

CELLS: dict[str, type[nn.RNN | nn.GRU | nn.LSTM]] = {
    "plain": nn.RNN,
    "gru": nn.GRU,
    "lstm": nn.LSTM,
}

Carried = tuple[Tensor, ...]
"""A recurrence's state and, for an LSTM, its cell: each [layers, rows, width]."""


class Memory(NamedTuple):
    """An encoded batch. Position 0 is the start marker, so input position i is at i + 1."""

    states: Tensor  # [rows, length, width]
    keys: Tensor  # [rows, length, width]
    padding: Tensor  # [rows, length]
    scratch: Tensor  # Like the keys, for `_TanhScores`.

    def select(self, rows: Tensor) -> "Memory":
        keys = self.keys[rows]
        return Memory(self.states[rows], keys, self.padding[rows], torch.empty_like(keys))


class Attention(nn.Module):
    """Scores a decoder state d against an encoder state e.

    bahdanau: v . tanh(W d + U e); luong-dot: d . e; luong-general: d . U e;
    luong-product: v . tanh(d * e).
    """

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.additive = kind == "bahdanau"
        maps_keys = kind in ("bahdanau", "luong-general")
        has_vector = kind in ("bahdanau", "luong-product")
        self.query = nn.Linear(width, width, bias=False) if self.additive else nn.Identity()
        self.key = nn.Linear(width, width, bias=False) if maps_keys else nn.Identity()
        self.vector = nn.Linear(width, 1, bias=False) if has_vector else None

    def forward(self, states: Tensor, memory: Memory) -> Tensor:
        """Weights, [rows, states, length]."""
        queries, keys, vector = self.query(states), memory.keys, self.vector
        join = torch.add if self.additive else torch.mul
        if vector is None:
            scores = queries @ keys.mT
        elif queries.shape[1] == 1:
            scores = _TanhScores.apply(  # type: ignore[no-untyped-call]
                queries, keys, vector.weight, join, memory.scratch
            )
        else:

            def score(block: slice, queries: Tensor, keys: Tensor) -> Tensor:
                return vector(join(queries[:, block, None], keys[:, None]).tanh_())[..., 0]

            scores = in_blocks(score, vector, queries, keys)
        return scores.masked_fill(memory.padding[:, None], -torch.inf).softmax(-1)


class RecurrentModel(TokenModel):
    random_start: Tensor | None

    def __init__(self, settings: Settings, vocabulary: int, code: UserCode) -> None:
        width, layers, dropout = settings.width, settings.layers, settings.dropout
        cell, attention, decoder_start = settings.cell, settings.attention, settings.decoder_start
        super().__init__(vocabulary)
        self.label_smoothing = settings.label_smoothing
        self.teacher_forcing = settings.teacher_forcing
        self.attends_first = attention == "bahdanau"
        self.embedding = nn.Embedding(vocabulary, width)
        self.dropout = nn.Dropout(dropout)
        between = dropout if layers > 1 else 0
        self.encoder = CELLS[cell](width, width, layers, batch_first=True, dropout=between)
        fed = 2 * width if self.attends_first else width
        self.decoder = CELLS[cell](fed, width, layers, batch_first=True, dropout=between)
        self.attention = None if attention == "none" else Attention(attention, width)
        self.combine = nn.Linear(2 * width, width) if attention.startswith("luong") else None
        self.output = nn.Linear(width, vocabulary)
        # Drawn once and saved with the weights, so that predictions repeat in any batch.
        shape = (2 if cell == "lstm" else 1, layers, 1, width)
        start = torch.empty(shape).uniform_(-1, 1) if decoder_start == "random" else None
        self.register_buffer("random_start", start)

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        return self._unroll(source, prefix, self.teacher_forcing if self.training else 1)

    def hidden_matrices(self) -> list[Tensor]:
        return matrices_of(module for module in self.modules() if module is not self.output)

    @torch.no_grad()
    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        if self.attention is None:
            return []
        source, prefix, _ = self._batch([step])
        weights = torch.empty(1, prefix.shape[1], source.shape[1], device=source.device)
        self._unroll(source, prefix, teacher_forcing=1, maps=weights)
        return [AttentionMap("attention", "output", weights[0, :, 1:-1])]

    def encode(self, source: Tensor) -> tuple[Memory, Carried]:
        """The source's states, and the decoder's first."""
        padding = source == PAD
        embedded, lengths = self.dropout(self.embedding(source)), (~padding).sum(1).cpu()
        packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        packed, last = self.encoder(packed)
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=source.shape[1])
        keys = states if self.attention is None else self.attention.key(states)
        if self.random_start is not None:
            last = self.random_start.repeat(1, 1, len(source), 1).unbind()
        return Memory(states, keys, padding, torch.empty_like(keys)), _carried(last)

    def decode(
        self, memory: Memory, tokens: Tensor, carried: Carried
    ) -> tuple[Tensor, Tensor | None, Carried]:
        """Logits and attention weights after each token. Bahdanau's takes one token at a time."""
        inputs, weights = self.dropout(self.embedding(tokens)), None
        if self.attention is not None and self.attends_first:
            weights = self.attention(carried[0][-1, :, None], memory)
            inputs = torch.cat([inputs, weights @ memory.states], dim=-1)
        states, last = self.decoder(inputs, carried if len(carried) == 2 else carried[0])
        if self.attention is not None and self.combine is not None:
            weights = self.attention(states, memory)
            states = self.combine(torch.cat([states, weights @ memory.states], dim=-1)).tanh()
        return self.output(self.dropout(states)), weights, _carried(last)

    def verifier(self, inputs: Sequence[Sequence[int]]) -> None:
        """A recurrence reads one token at a time, and cannot go back."""

    def _reader(self, source: Tensor) -> "RecurrentReader":
        return RecurrentReader(self, source)

    def _unroll(
        self, source: Tensor, prefix: Tensor, teacher_forcing: float, maps: Tensor | None = None
    ) -> Tensor:
        """The logits for a whole prefix. The attention weights are written into `maps`."""
        memory, carried = self.encode(source)
        size = prefix.shape[1] if teacher_forcing == 1 and not self.attends_first else 1
        logits: list[Tensor] = []
        for at, tokens in enumerate(prefix.split(size, dim=1)):
            if logits and teacher_forcing < 1:
                forced = torch.rand(tokens.shape, device=tokens.device) < teacher_forcing
                own = make_decodable(logits[-1].detach().clone()).argmax(-1)
                tokens = tokens.where(forced, own)
            piece, weights, carried = self.decode(memory, tokens, carried)
            logits.append(piece)
            if maps is not None and weights is not None:
                maps[:, at : at + size] = weights
        return torch.cat(logits, dim=1)


class RecurrentReader:
    def __init__(self, model: RecurrentModel, source: Tensor) -> None:
        self._model = model
        self._memory, self._carried = model.encode(source)

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        logits, _, self._carried = self._model.decode(self._memory, tokens, self._carried)
        return logits[:, 0]

    def select(self, rows: Tensor) -> None:
        self._memory = self._memory.select(rows)
        self._carried = tuple(part.index_select(1, rows) for part in self._carried)


def _carried(last: Tensor | Carried) -> Carried:
    return last if isinstance(last, tuple) else (last,)


class _TanhScores(torch.autograd.Function):
    """v . tanh(query + or * key) for one query a row, in the same scratch space for every token.

    A new tensor for each token, even if freed at once, fragments the heap by gigabytes on a long
    input.
    """

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, keys: Tensor, vector: Tensor, join: Any, scratch: Tensor
    ) -> Tensor:
        ctx.save_for_backward(query, keys, vector)
        ctx.join = join
        return (join(query, keys, out=scratch).tanh_() @ vector[0])[:, None]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, keys, vector = ctx.saved_tensors
        hidden = ctx.join(query, keys).tanh_()
        for_vector = (gradient @ hidden).sum(0)
        joined = hidden.square_().sub_(1).mul_(-vector).mul_(gradient.mT)
        if ctx.join is torch.add:
            return joined.sum(1, keepdim=True), joined, for_vector, None, None
        return (joined * keys).sum(1, keepdim=True), joined * query, for_vector, None, None
