"""The Transformer's layers put together, and its loss."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.vocabulary import PAD
from iterdec.models.batching import EncodedStep
from iterdec.models.ids import known
from iterdec.models.interface import AttentionMap
from iterdec.models.packing import Packing
from iterdec.models.tokens import TokenModel, matrices_of, token_losses
from iterdec.models.transformer.attention import Attention, Cache, Context, additive
from iterdec.models.transformer.copying import CopyHead
from iterdec.models.transformer.dropout import Dropout
from iterdec.models.transformer.layers import DecoderLayer, EncoderLayer, Masks, Norm
from iterdec.models.transformer.positions import Positions, overrides


class Memory(NamedTuple):
    """An encoded batch. Position 0 is the start marker, so input position i is at i + 1."""

    ids: Tensor  # [rows, length]
    states: Tensor  # [rows, length, width]
    mask: Tensor  # [rows, 1, 1, length]
    contexts: list[Context]  # One for each decoder layer.

    def select(self, rows: Tensor) -> "Memory":
        contexts = [context.select(rows) for context in self.contexts]
        return Memory(self.ids[rows], self.states[rows], self.mask[rows], contexts)


class TransformerNetwork(TokenModel):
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
            return Attention(width, heads, own if applies else None, dropout)

        self.embedding = nn.Embedding(vocabulary, width)
        self.dropout = Dropout(dropout)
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
        memory, packing = self.encode(source), Packing(prefix)
        states = self.decode(memory, prefix, packing)
        return packing.unpack(self.logits(source, memory.states, states, packing))

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        source, prefix, targets = self._batch(steps)
        memory, packing = self.encode(source), Packing(prefix)
        states, targets = self.decode(memory, prefix, packing), packing.pack(targets)
        smoothing = self.label_smoothing * self.training
        if self.copy is None:
            logits = self._generated(states)
            losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        elif smoothing:
            log_probs = self.logits(source, memory.states, states, packing)
            losses = token_losses(log_probs, targets, smoothing, self.vocabulary_size)
        else:
            copying = self._for_copying(source, memory.states, states, packing)
            losses = -self.copy.of_targets(*copying, targets)
        return losses.new_zeros(len(steps)).index_add(0, packing.token_rows, losses)

    def hidden_matrices(self) -> list[Tensor]:
        return matrices_of(self._linear_layers())

    @torch.no_grad()
    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        source, prefix, _ = self._batch([step])
        memory, packing = self.encode(source), Packing(prefix)
        maps: list[Tensor] = []
        states = self.decode(memory, prefix, packing, maps=maps)
        named = {f"layer {number}": weights[0] for number, weights in enumerate(maps, 1)}
        if self.copy is not None:
            named["copy"] = self.copy.weights(states, packing, memory.ids, memory.states)
        return [AttentionMap(name, "output", value[:, 1:-1]) for name, value in named.items()]

    def embed(self, ids: Tensor, packing: Packing, positions: Positions | None) -> Tensor:
        states = self.embedding(packing.pack(ids))
        if positions is not None:
            states = positions.embed(states[None], packing.token_places)[0]
        return self.dropout(states)

    def encode(self, source: Tensor) -> Memory:
        packing, mask = Packing(source), additive(source == PAD)[:, None, None]
        states = self.embed(known(source, self.vocabulary_size), packing, self.source_positions)
        for layer in self.encoder:
            states = layer(states, packing, mask)
        states = self.encoder_norm(states)
        contexts = [
            layer.cross.context(states, packing)  # type: ignore[union-attr, operator]
            for layer in self.decoder
        ]
        return Memory(source, packing.unpack(states), mask, contexts)

    def decode(
        self,
        memory: Memory,
        tokens: Tensor,
        packing: Packing,
        caches: list[Cache] | None = None,
        maps: list[Tensor] | None = None,
    ) -> Tensor:
        """The packed states for a whole prefix or, with caches, for its next tokens.

        Each layer's cross-attention weights are added to `maps`.
        """
        keys = torch.arange(int(packing.token_places.max()) + 1, device=tokens.device)
        later = keys > packing.places[..., None]
        masks = Masks(additive(later).view(-1, 1, *later.shape[-2:]), memory.mask)
        states = self.embed(tokens, packing, self.output_positions)
        for index, layer in enumerate(self.decoder):
            cache = caches[index] if caches else None
            states = layer(states, packing, memory.contexts[index], masks, cache, maps)
        return self.decoder_norm(states)

    def logits(self, source: Tensor, encoded: Tensor, states: Tensor, packing: Packing) -> Tensor:
        if self.copy is None:
            return self._generated(states)
        return self.copy(*self._for_copying(source, encoded, states, packing))

    def _generated(self, states: Tensor) -> Tensor:
        return ((states * states.shape[-1] ** -0.5) @ self.embedding.weight.T).float()

    def _for_copying(
        self, source: Tensor, encoded: Tensor, states: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        assert self.copy is not None
        weights = self.copy.weights(states, packing, source, encoded)
        return states, self._generated(states), weights, source[packing.token_rows]

    def _linear_layers(self) -> list[nn.Linear]:
        """All but those inside a position encoding, which has its own ideas of how they start."""
        encodings = (module for module in self.modules() if isinstance(module, Positions))
        theirs = {part for encoding in encodings for part in encoding.modules()}
        return [m for m in self.modules() if isinstance(m, nn.Linear) and m not in theirs]


def _if_used(positions: Positions, *hooks: str) -> Positions | None:
    """The encoding if it overrides one of these hooks. Else its parameters would never train."""
    return positions if any(overrides(positions, hook) for hook in hooks) else None
