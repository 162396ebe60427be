"""The Transformer's cached reader again, with attention by the C kernel and no padding at all."""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from iterdec.core.vocabulary import PAD
from iterdec.models.ids import known
from iterdec.models.kernels import PADDING, Kernels, find_kernels
from iterdec.models.packing import Packing
from iterdec.models.transformer.attention import Attention
from iterdec.models.transformer.layers import DecoderLayer, EncoderLayer
from iterdec.models.transformer.network import TransformerNetwork
from iterdec.models.transformer.positions import Relative, Rotary


def compiled_reader(model: TransformerNetwork, source: Tensor) -> "CompiledReader | None":
    """None where there is no kernel, or the positions act on attention in some other way."""
    attention = model.encoder[0].attention
    assert isinstance(attention, Attention)
    if attention.positions is not None and type(attention.positions) not in (Relative, Rotary):
        return None
    kernels = find_kernels("softmax", model, attention.heads, model.embedding.embedding_dim)
    return None if kernels is None else CompiledReader(model, source, kernels)


class _View(NamedTuple):
    """For each packed token, its row of a store, and how many places of that row it sees."""

    packing: Packing
    rows: Tensor
    counts: Tensor


class _Store:
    """One attention's keys and values, as the kernel lays them out."""

    def __init__(self, kernels: Kernels, attention: Attention, rows: int, room: int) -> None:
        self._kernels, self._attention = kernels, attention
        self.room = -(-room // PADDING) * PADDING
        # The kernel ignores places that were never written.
        self._held = attention.key.weight.new_empty(2, rows, self.room, attention.key.out_features)

    def moved(self, rows: Tensor, room: int) -> "_Store":
        """A copy of these rows, with as much room or more."""
        new = _Store(self._kernels, self._attention, len(rows), room)
        new._held[:, :, : self.room] = self._held.index_select(1, rows)
        return new

    def write(self, states: Tensor, view: _View) -> "_Store":
        new = (part.contiguous() for part in self._attention.keys_and_values(states, view.packing))
        where = len(states), view.rows, view.packing.token_places.contiguous()
        self._kernels.call("store", *where, *new, self.room, *self._held)
        return self

    def attend(self, states: Tensor, view: _View) -> Tensor:
        attention, (radius, table) = self._attention, self._distances
        queries = attention.queries(states, view.packing).contiguous()
        where = len(states), view.rows, view.packing.token_places.contiguous(), view.counts
        scratch = states.new_empty(attention.heads, self.room)
        distances, mixed = (radius, table.shape[1], table), states.new_empty(states.shape)
        held = self.room, *self._held
        self._kernels.call("attend", *where, queries, *distances, *held, scratch, mixed)
        return attention.out(mixed)

    @cached_property
    def _distances(self) -> tuple[int, Tensor]:
        """The radius, and a column for each clipped distance, with its key and then its bias."""
        positions = self._attention.positions
        if not isinstance(positions, Relative):
            head_width = self._held.shape[-1] // self._attention.heads
            return 0, self._held.new_zeros(head_width + 1, PADDING)
        table = torch.cat([positions.keys.T, positions.biases[None]])
        return positions.radius, F.pad(table, (0, -table.shape[1] % PADDING)).contiguous()


class CompiledReader:
    def __init__(self, model: TransformerNetwork, source: Tensor, kernels: Kernels) -> None:
        def store(attention: Attention) -> _Store:
            return _Store(kernels, attention, *source.shape)

        self._model, self._ids, self._lengths = model, source, (source != PAD).sum(1)
        # Where each row lies in the stores, so that dropping one copies nothing.
        self._source_rows = self._output_rows = torch.arange(len(source))
        packing = Packing(source)
        view = self._of_source(packing)
        states = model.embed(known(source, model.vocabulary_size), packing, model.source_positions)
        for layer in model.encoder:
            assert isinstance(layer, EncoderLayer)
            states = _self_attention(layer, states, store(layer.attention), view)
            states = layer.around_feed_forward.through(layer.feed_forward, states)
        states = model.encoder_norm(states)
        self._encoded = packing.unpack(states)
        self._layers = [layer for layer in model.decoder if isinstance(layer, DecoderLayer)]
        self._sources = [store(layer.cross).write(states, view) for layer in self._layers]
        self._outputs = [store(layer.attention) for layer in self._layers]

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        model, packing = self._model, Packing(tokens, firsts)
        counts = packing.token_places + 1
        if (length := int(counts.max())) > self._outputs[0].room:
            self._move_outputs(2 * length)
        own = _View(packing, self._output_rows[packing.token_rows], counts)
        cross = self._of_source(packing)
        states = model.embed(tokens, packing, model.output_positions)
        for layer, output, source in zip(self._layers, self._outputs, self._sources, strict=True):
            states = _self_attention(layer, states, output, own)
            inner = layer.around_cross.before(states)
            states = layer.around_cross(states, source.attend(inner, cross))
            states = layer.around_feed_forward.through(layer.feed_forward, states)
        return model.logits(self._ids, self._encoded, model.decoder_norm(states), packing)

    def select(self, rows: Tensor) -> None:
        self._ids, self._encoded = self._ids[rows], self._encoded.index_select(0, rows)
        self._source_rows, self._output_rows = self._source_rows[rows], self._output_rows[rows]
        if len(rows.unique()) < len(rows):  # Rows that branch need places of their own to write.
            self._move_outputs(self._outputs[0].room)

    def _of_source(self, packing: Packing) -> _View:
        rows = self._source_rows[packing.token_rows]
        return _View(packing, rows, self._lengths[rows])

    def _move_outputs(self, room: int) -> None:
        for index, store in enumerate(self._outputs):
            self._outputs[index] = store.moved(self._output_rows, room)
        self._output_rows = torch.arange(len(self._output_rows))


def _self_attention(
    layer: EncoderLayer | DecoderLayer, states: Tensor, store: _Store, view: _View
) -> Tensor:
    inner = layer.around_attention.before(states)
    return layer.around_attention(states, store.write(inner, view).attend(inner, view))
