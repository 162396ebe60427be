"""The paper's encoder-decoder Transformer, with its copy decoder."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.data.batching import EncodedStep
from iterdec.data.vocabulary import PAD
from iterdec.models.interface import AttentionMap
from iterdec.models.positions import Positions
from iterdec.models.tokens import TokenModel, in_blocks, known, matrices_of

Norm = Literal["pre", "post"]

FLOOR = 1e-30
"""The least probability under the copy decoder, so that a saturated gate leaves the loss finite."""


class Context(NamedTuple):
    """What attention looks at."""

    keys: Tensor  # [rows, heads, length, width / heads]
    values: Tensor
    padding: Tensor | None
    """[rows, length] for a source. None for an output, where a query sees no later key."""

    def select(self, rows: Tensor) -> "Context":
        padding = None if self.padding is None else self.padding[rows]
        return Context(self.keys[rows], self.values[rows], padding)


class Memory(NamedTuple):
    """An encoded batch. Position 0 is the start marker, so input position i is at i + 1."""

    ids: Tensor  # [rows, length]
    states: Tensor  # [rows, length, width]
    contexts: list[Context]  # One for each decoder layer.

    def select(self, rows: Tensor) -> "Memory":
        return Memory(self.ids[rows], self.states[rows], [c.select(rows) for c in self.contexts])


class Cache:
    """One layer's keys and values for the output so far, in a buffer that doubles when full."""

    def __init__(self) -> None:
        self.length = 0
        self._buffer = torch.empty(0)  # [2, rows, heads, capacity, width / heads]

    def extend(self, context: Context) -> Context:
        """Add one position, and return them all."""
        new = torch.stack([context.keys, context.values])
        if not self.length:
            self._buffer = new
        else:
            if self.length == self._buffer.shape[3]:
                self._buffer = F.pad(self._buffer, (0, 0, 0, self.length))
            self._buffer[:, :, :, self.length] = new[:, :, :, 0]
        self.length += 1
        keys, values = self._buffer[:, :, :, : self.length]
        return Context(keys, values, None)

    def select(self, rows: Tensor) -> None:
        if self.length:
            self._buffer = self._buffer[:, rows]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, positions: Positions | None) -> None:
        super().__init__()
        self.heads, self.positions = heads, positions
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def context(self, states: Tensor, places: Tensor, padding: Tensor | None) -> Context:
        keys = self._placed(self.key(states), places)
        return Context(keys, self._split(self.value(states)), padding)

    def forward(self, states: Tensor, places: Tensor, context: Context) -> Tensor:
        def attend(block: slice, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            queries = queries[:, :, block]
            bias = self._bias(queries, places[block], context)
            return F.scaled_dot_product_attention(queries, keys, values, bias)

        queries = self._placed(self.query(states), places)
        mixed = in_blocks(attend, self.positions, queries, context.keys, context.values)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def weights(self, states: Tensor, places: Tensor, context: Context) -> Tensor:
        """The mean over heads of the weights that `forward` uses: [rows, queries, keys]."""

        def attend(block: slice, queries: Tensor, keys: Tensor) -> Tensor:
            queries = queries[:, :, block]
            scores = queries @ keys.mT * queries.shape[-1] ** -0.5
            return (scores + self._bias(queries, places[block], context)).softmax(-1).mean(1)

        queries = self._placed(self.query(states), places)
        return in_blocks(attend, self.positions, queries, context.keys)

    def _split(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _placed(self, states: Tensor, places: Tensor) -> Tensor:
        vectors = self._split(states)
        return vectors if self.positions is None else self.positions.rotate(vectors, places)

    def _bias(self, queries: Tensor, places: Tensor, context: Context) -> Tensor:
        """The positions' term of the scores, and -inf for each key that a query may not see."""
        key_places = torch.arange(context.keys.shape[2], device=places.device)
        if context.padding is None:
            hidden = (key_places > places[:, None])[None, None]
        else:
            hidden = context.padding[:, None, None]
        bias = None if self.positions is None else self.positions.bias(queries, places, key_places)
        mask = torch.zeros_like(hidden, dtype=queries.dtype).masked_fill_(hidden, -torch.inf)
        return mask if bias is None else mask + bias


class Residual(nn.Module):
    """The path around a block, with its LayerNorm before the block or after the sum."""

    def __init__(self, width: int, norm: Norm, dropout: float) -> None:
        super().__init__()
        self.before = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        self.after = nn.LayerNorm(width) if norm == "post" else nn.Identity()
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, change: Tensor) -> Tensor:
        return self.after(states + self.dropout(change))


class EncoderLayer(nn.Module):
    def __init__(
        self, attention: Attention, width: int, hidden: int, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.attention = attention
        self.around_attention = Residual(width, norm, dropout)
        self.feed_forward = _feed_forward(width, hidden)
        self.around_feed_forward = Residual(width, norm, dropout)

    def forward(self, states: Tensor, places: Tensor, padding: Tensor) -> Tensor:
        inner = self.around_attention.before(states)
        context = self.attention.context(inner, places, padding)
        states = self.around_attention(states, self.attention(inner, places, context))
        inner = self.around_feed_forward.before(states)
        return self.around_feed_forward(states, self.feed_forward(inner))


class DecoderLayer(nn.Module):
    def __init__(
        self, own: Attention, cross: Attention, width: int, hidden: int, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.attention = own
        self.around_attention = Residual(width, norm, dropout)
        self.cross = cross
        self.around_cross = Residual(width, norm, dropout)
        self.feed_forward = _feed_forward(width, hidden)
        self.around_feed_forward = Residual(width, norm, dropout)

    def forward(
        self,
        states: Tensor,
        places: Tensor,
        source: Context,
        cache: Cache | None,
        maps: list[Tensor] | None,
    ) -> Tensor:
        inner = self.around_attention.before(states)
        context = self.attention.context(inner, places, None)
        if cache is not None:
            context = cache.extend(context)
        states = self.around_attention(states, self.attention(inner, places, context))
        inner = self.around_cross.before(states)
        if maps is not None:
            maps.append(self.cross.weights(inner, places, source))
        states = self.around_cross(states, self.cross(inner, places, source))
        inner = self.around_feed_forward.before(states)
        return self.around_feed_forward(states, self.feed_forward(inner))


class CopyHead(nn.Module):
    """p = (1 - g) * softmax(logits) + g * the attention on each word of the source."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(width, 1)

    def weights(self, states: Tensor, memory: Memory) -> Tensor:
        scores = (self.query(states) * states.shape[-1] ** -0.5) @ memory.states.mT
        return scores.masked_fill((memory.ids == PAD)[:, None], -torch.inf).softmax(-1)

    def forward(self, states: Tensor, logits: Tensor, memory: Memory) -> Tensor:
        """log p, over the vocabulary and then the unseen words of the batch."""
        vocabulary, gate = logits.shape[-1], self.gate(states)
        unseen = max(int(memory.ids.max()) + 1 - vocabulary, 0)
        generated = F.pad((-gate).sigmoid() * logits.softmax(-1), (0, unseen))
        copied = gate.sigmoid() * self.weights(states, memory)
        mixture = generated.scatter_add(2, memory.ids[:, None].expand_as(copied), copied)
        # An unseen word of another row has no spelling in this one.
        absent = torch.ones_like(mixture[:, 0], dtype=torch.bool).scatter_(1, memory.ids, False)
        absent[:, :vocabulary] = False
        return mixture.clamp(min=FLOOR).log().masked_fill(absent[:, None], -torch.inf)


class Transformer(TokenModel):
    def __init__(
        self,
        vocabulary: int,
        *,
        width: int,
        hidden: int,
        heads: int,
        layers: int,
        positions: Callable[[], Positions],
        copy: bool,
        norm: Norm,
        dropout: float,
        label_smoothing: float,
    ) -> None:
        super().__init__(vocabulary)
        self.label_smoothing, self._copies = label_smoothing, copy

        def attention(cross: bool = False) -> Attention:
            own = _if_used(positions(), "rotate", "bias")
            applies = own is not None and (own.cross_attention or not cross)
            return Attention(width, heads, own if applies else None)

        self.embedding = nn.Embedding(vocabulary, width)
        self.dropout = nn.Dropout(dropout)
        self.source_positions = _if_used(positions(), "embed")
        self.encoder = nn.ModuleList(
            EncoderLayer(attention(), width, hidden, norm, dropout) for _ in range(layers)
        )
        self.encoder_norm = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        self.output_positions = _if_used(positions(), "embed")
        self.decoder = nn.ModuleList(
            DecoderLayer(attention(), attention(cross=True), width, hidden, norm, dropout)
            for _ in range(layers)
        )
        self.decoder_norm = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        self.copy = CopyHead(width) if copy else None
        for linear in self._linear_layers():
            nn.init.xavier_uniform_(linear.weight)
            if linear.bias is not None:
                nn.init.zeros_(linear.bias)

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        memory = self.encode(source)
        return self.logits(memory, self.decode(memory, prefix))

    def hidden_matrices(self) -> list[Tensor]:
        return matrices_of(self._linear_layers())

    @torch.no_grad()
    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        source, prefix, _ = self._batch([step])
        memory = self.encode(source)
        maps: list[Tensor] = []
        states = self.decode(memory, prefix, maps=maps)
        named = {f"layer {number}": weights for number, weights in enumerate(maps, 1)}
        if self.copy is not None:
            named["copy"] = self.copy.weights(states, memory)
        return [AttentionMap(name, "output", value[0, :, 1:-1]) for name, value in named.items()]

    def encode(self, source: Tensor) -> Memory:
        padding, places = source == PAD, torch.arange(source.shape[1], device=source.device)
        states = self._embed(known(source, self.vocabulary_size), places, self.source_positions)
        for layer in self.encoder:
            states = layer(states, places, padding)
        states = self.encoder_norm(states)
        contexts = [
            layer.cross.context(states, places, padding)  # type: ignore[union-attr, operator]
            for layer in self.decoder
        ]
        return Memory(source, states, contexts)

    def decode(
        self,
        memory: Memory,
        tokens: Tensor,
        caches: list[Cache] | None = None,
        maps: list[Tensor] | None = None,
    ) -> Tensor:
        """The states for a whole prefix or, with caches, for its next token alone.

        Each layer's cross-attention weights are added to `maps`.
        """
        first = caches[0].length if caches else 0
        places = torch.arange(first, first + tokens.shape[1], device=tokens.device)
        states = self._embed(tokens, places, self.output_positions)
        for index, layer in enumerate(self.decoder):
            cache = caches[index] if caches else None
            states = layer(states, places, memory.contexts[index], cache, maps)
        return self.decoder_norm(states)

    def logits(self, memory: Memory, states: Tensor) -> Tensor:
        logits = (states * states.shape[-1] ** -0.5) @ self.embedding.weight.T
        return logits if self.copy is None else self.copy(states, logits, memory)

    def _reader(self, source: Tensor) -> "CachedReader":
        return CachedReader(self, source)

    def _embed(self, ids: Tensor, places: Tensor, positions: Positions | None) -> Tensor:
        states = self.embedding(ids)
        return self.dropout(states if positions is None else positions.embed(states, places))

    def _linear_layers(self) -> list[nn.Linear]:
        """All but those inside a position encoding, which has its own ideas of how they start."""
        encodings = (module for module in self.modules() if isinstance(module, Positions))
        theirs = {part for encoding in encodings for part in encoding.modules()}
        return [m for m in self.modules() if isinstance(m, nn.Linear) and m not in theirs]


class CachedReader:
    def __init__(self, model: Transformer, source: Tensor) -> None:
        self._model, self._memory = model, model.encode(source)
        self._caches = [Cache() for _ in model.decoder]

    def read(self, tokens: Tensor) -> Tensor:
        states = self._model.decode(self._memory, tokens, self._caches)
        return self._model.logits(self._memory, states)

    def select(self, rows: Tensor) -> None:
        self._memory = self._memory.select(rows)
        for cache in self._caches:
            cache.select(rows)


def _feed_forward(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))


def _if_used(positions: Positions, *hooks: str) -> Positions | None:
    """The encoding if it overrides one of these hooks. Else its parameters would never train."""
    used = any(getattr(type(positions), hook) is not getattr(Positions, hook) for hook in hooks)
    return positions if used else None
