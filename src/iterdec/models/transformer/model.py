"""The Transformer's layers put together, its loss, and the readers that make decoding quick."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import PAD
from iterdec.models.batching import EncodedStep
from iterdec.models.dropout import Dropout
from iterdec.models.ids import known
from iterdec.models.interface import AttentionMap, matrices_of
from iterdec.models.kernels import Kernels, only_predicts
from iterdec.models.packing import Packing
from iterdec.models.readers import Reader
from iterdec.models.tokens import TokenModel, token_losses
from iterdec.models.transformer.compiled import Packed, Store, View, attend_whole, kernels_for
from iterdec.models.transformer.copying import CopyHead
from iterdec.models.transformer.layers import (
    Attend,
    Attention,
    Cache,
    Context,
    Layer,
    additive,
)
from iterdec.models.transformer.positions import POSITIONS, Positions, overrides
from iterdec.models.user_code import UserCode, instance


class Memory(NamedTuple):
    """An encoded batch. Position 0 is the start marker, so input position i is at i + 1."""

    ids: Tensor  # [rows, length]
    states: Tensor  # [rows, length, width]
    mask: Tensor  # [rows, 1, 1, length]
    contexts: dict[Attention, Context]  # For each decoder layer's attention to the source.

    def select(self, rows: Tensor) -> "Memory":
        contexts = {cross: context.select(rows) for cross, context in self.contexts.items()}
        return Memory(self.ids[rows], self.states[rows], self.mask[rows], contexts)


class Transformer(TokenModel):
    def __init__(self, settings: Settings, vocabulary: int, code: UserCode) -> None:
        super().__init__(vocabulary)
        self.label_smoothing, self._copies = settings.label_smoothing, settings.copy_decoder
        width, heads, dropout = settings.width, settings.heads, settings.dropout

        def positions(*hooks: str) -> Positions | None:
            """An encoding if it overrides one of these. Else its parameters would never train."""
            kind = code.positions or POSITIONS[settings.positions]
            made = instance(kind, Positions, width, heads, settings.radius)
            return made if any(overrides(made, hook) for hook in hooks) else None

        def attention(cross: bool = False) -> Attention:
            own = positions("rotate", "bias")
            applies = own is not None and (own.cross_attention or not cross)
            return Attention(width, heads, own if applies else None, dropout)

        self.embedding = nn.Embedding(vocabulary, width)
        self.dropout = Dropout(dropout)
        self.source_positions = positions("embed")
        self.encoder = nn.ModuleList(Layer(settings, attention()) for _ in range(settings.layers))
        self.encoder_norm = nn.LayerNorm(width) if settings.norm == "pre" else nn.Identity()
        self.output_positions = positions("embed")
        self.decoder = nn.ModuleList(
            Layer(settings, attention(), attention(cross=True)) for _ in range(settings.layers)
        )
        self.decoder_norm = nn.LayerNorm(width) if settings.norm == "pre" else nn.Identity()
        self.copy = CopyHead(width) if settings.copy_decoder else None
        for linear in self._linear_layers():
            nn.init.xavier_uniform_(linear.weight)
            if linear.bias is not None:
                nn.init.zeros_(linear.bias)

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        encoded, states, packing = self._read_whole(source, prefix)
        return packing.unpack(self.logits(source, encoded, states, packing))

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        source, prefix, targets = self._batch(steps)
        encoded, states, packing = self._read_whole(source, prefix)
        targets, smoothing = packing.pack(targets), self.label_smoothing * self.training
        if self.copy is None:
            logits = self._generated(states)
            losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        elif smoothing:
            log_probs = self.logits(source, encoded, states, packing)
            losses = token_losses(log_probs, targets, smoothing, self.vocabulary_size)
        else:
            copying = self._for_copying(source, encoded, states, packing)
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

    def run_encoder(self, source: Tensor, packing: Packing, attend: Attend) -> Tensor:
        states = self._embed(known(source, self.vocabulary_size), packing, self.source_positions)
        for layer in self.encoder:
            states = layer(states, attend)
        return self.encoder_norm(states)

    def run_decoder(self, tokens: Tensor, packing: Packing, attend: Attend) -> Tensor:
        states = self._embed(tokens, packing, self.output_positions)
        for layer in self.decoder:
            states = layer(states, attend)
        return self.decoder_norm(states)

    def decoder_attentions(self) -> list[tuple[Attention, Attention]]:
        """Each layer's, to the output and to the source."""
        layers = (layer for layer in self.decoder if isinstance(layer, Layer))
        return [(layer.attention, layer.cross) for layer in layers if layer.cross]

    def encode(self, source: Tensor) -> Memory:
        packing, mask = Packing(source), additive(source == PAD)[:, None, None]

        def attend(attention: Attention, states: Tensor) -> Tensor:
            return attention(states, packing, attention.context(states, packing), mask)

        states = self.run_encoder(source, packing, attend)
        contexts = {cross: cross.context(states, packing) for _, cross in self.decoder_attentions()}
        return Memory(source, packing.unpack(states), mask, contexts)

    def decode(
        self,
        memory: Memory,
        tokens: Tensor,
        packing: Packing,
        caches: dict[Attention, Cache] | None = None,
        maps: list[Tensor] | None = None,
    ) -> Tensor:
        """The packed states for a whole prefix or, with caches, for its next tokens.

        Each layer's cross-attention weights are added to `maps`.
        """
        keys = torch.arange(int(packing.token_places.max()) + 1, device=tokens.device)
        later = keys > packing.places[..., None]
        mask = additive(later).view(-1, 1, *later.shape[-2:])

        def attend(attention: Attention, states: Tensor) -> Tensor:
            if source := memory.contexts.get(attention):
                if maps is not None:
                    maps.append(attention.weights(states, packing, source, memory.mask))
                return attention(states, packing, source, memory.mask)
            if caches is None:
                return attention(states, packing, attention.context(states, packing), mask)
            new = attention.keys_and_values(states, packing)
            own = caches[attention].extend(*new, packing, len(keys))
            return attention(states, packing, own, mask)

        return self.run_decoder(tokens, packing, attend)

    def logits(self, source: Tensor, encoded: Tensor, states: Tensor, packing: Packing) -> Tensor:
        if self.copy is None:
            return self._generated(states)
        return self.copy(*self._for_copying(source, encoded, states, packing))

    def _read_whole(self, source: Tensor, prefix: Tensor) -> tuple[Tensor, Tensor, Packing]:
        """The encoder's padded states, and the decoder's packed ones with their packing."""
        packing, pairs = Packing(prefix), dict(self.decoder_attentions())
        if not (kernels := kernels_for(next(iter(pairs)))):
            memory = self.encode(source)
            return memory.states, self.decode(memory, prefix, packing), packing
        sources = Packing(source)

        def in_encoder(attention: Attention, states: Tensor) -> Tensor:
            own = Packed(states, sources)
            return attend_whole(kernels, attention, own, own)

        def in_decoder(attention: Attention, states: Tensor) -> Tensor:
            own, causal = Packed(states, packing), attention in pairs
            return attend_whole(kernels, attention, own, own if causal else encoded, causal)

        encoded = Packed(self.run_encoder(source, sources, in_encoder), sources)
        states = self.run_decoder(prefix, packing, in_decoder)
        return sources.unpack(encoded.states), states, packing

    def _reader(self, source: Tensor) -> Reader:
        kernels = only_predicts(self) and kernels_for(self.decoder_attentions()[0][0])
        return CompiledReader(self, source, kernels) if kernels else CachedReader(self, source)

    def _embed(self, ids: Tensor, packing: Packing, positions: Positions | None) -> Tensor:
        states = self.embedding(packing.pack(ids))
        if positions is not None:
            states = positions.embed(states[None], packing.token_places)[0]
        return self.dropout(states)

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


class CachedReader:
    def __init__(self, model: Transformer, source: Tensor) -> None:
        self._model, self._memory = model, model.encode(source)
        contexts = self._memory.contexts
        self._caches = {own: Cache(contexts[cross]) for own, cross in model.decoder_attentions()}

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        packing = Packing(tokens, firsts)
        states = self._model.decode(self._memory, tokens, packing, self._caches)
        return self._model.logits(self._memory.ids, self._memory.states, states, packing)

    def select(self, rows: Tensor) -> None:
        self._memory = self._memory.select(rows)
        for cache in self._caches.values():
            cache.select(rows)


class CompiledReader:
    """The cached reader, with attention by the C kernel."""

    def __init__(self, model: Transformer, source: Tensor, kernels: Kernels) -> None:
        self._model, self._ids, self._lengths = model, source, (source != PAD).sum(1)
        # Where each row lies in the stores, so that dropping one copies nothing.
        self._source_rows = self._output_rows = torch.arange(len(source))
        packing = Packing(source)
        view = self._of_source(packing)

        def store(attention: Attention) -> Store:
            return Store(kernels, attention, *source.shape)

        def attend(attention: Attention, states: Tensor) -> Tensor:
            return store(attention).write(states, view).attend(states, view)

        states, pairs = model.run_encoder(source, packing, attend), model.decoder_attentions()
        self._encoded = packing.unpack(states)
        self._sources = {cross: store(cross).write(states, view) for _, cross in pairs}
        self._outputs = {own: store(own) for own, _ in pairs}
        self._room = self._outputs[pairs[0][0]].room

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        model, packing = self._model, Packing(tokens, firsts)
        counts = packing.token_places + 1
        if (length := int(counts.max())) > self._room:
            self._move_outputs(2 * length)
        own = View(packing, self._output_rows[packing.token_rows], counts)
        cross = self._of_source(packing)

        def attend(attention: Attention, states: Tensor) -> Tensor:
            if source := self._sources.get(attention):
                return source.attend(states, cross)
            return self._outputs[attention].write(states, own).attend(states, own)

        states = model.run_decoder(tokens, packing, attend)
        return model.logits(self._ids, self._encoded, states, packing)

    def select(self, rows: Tensor) -> None:
        self._ids, self._encoded = self._ids[rows], self._encoded.index_select(0, rows)
        self._source_rows, self._output_rows = self._source_rows[rows], self._output_rows[rows]
        if len(rows.unique()) < len(rows):  # Rows that branch need places of their own to write.
            self._move_outputs(self._room)

    def _of_source(self, packing: Packing) -> View:
        rows = self._source_rows[packing.token_rows]
        return View(packing, rows, self._lengths[rows])

    def _move_outputs(self, room: int) -> None:
        for attention, store in self._outputs.items():
            self._outputs[attention] = store.moved(self._output_rows, room)
        self._output_rows = torch.arange(len(self._output_rows))
        self._room = self._outputs[attention].room
