"""One step of the span model as a graph. It follows models/span/, for a single input."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from iterdec.core.vocabulary import HALT, PAD, START, STOP
from iterdec.models.span.actions import EMIT
from iterdec.models.span.attention import BIAS_SCALE, MASKED, NearestAttention
from iterdec.models.span.network import EncoderLayer, SpanNetwork
from iterdec.shipping.graph import FLOAT, Value
from iterdec.shipping.layers import (
    Bars,
    Writer,
    Written,
    array,
    keep_rows,
    known,
    linear,
    looked_up,
    recurrent_weights,
    through,
    zeros,
)

QUERIES = 256
"""At a time, which bounds the memory for a long input."""


def step(network: SpanNetwork, bars: Bars, source: Value, limit: Value) -> Written:
    g, width = source.graph, network.embedding.embedding_dim
    decoder = _Decoder(network, bars, g.join([START], source, [STOP]))

    def act(_: Value, *state: Value) -> Sequence[object]:
        kind, token, ends, carried, output, score = state
        cursor = ends[[1]]
        states, carried, pointer = decoder.read(kind, token, ends, carried, cursor)
        chance, choice = decoder.start(states, pointer)

        def emit() -> Sequence[object]:
            word = choice - decoder.copies
            return [EMIT], word, g.join(cursor, cursor), word, chance

        def copy() -> Sequence[object]:
            kind, first = choice / decoder.length, g.Mod(choice, decoder.length)
            end_chance, places = decoder.end(states, kind, first)
            return kind, [PAD], places[[0, -1]], decoder.ids[places], chance + end_chance

        kind, token, ends, piece, gain = g.either(choice < decoder.copies, copy, emit)
        output = g.join(output, piece)
        going = ~(token.equals(STOP) | token.equals(HALT)) & (output.size() <= limit)
        return going, kind, token, ends, carried, output, score + gain

    opening: Sequence[object] = [EMIT], [START], [0, 0], zeros(1, 1, width), [], [0.0]
    _, token, _, _, output, score = g.repeat(act, *opening)
    return Written(g.Slice(output, [0], [-1]), token.view(), score.view())


def _encode(network: SpanNetwork, ids: Value, places: Value) -> Value:
    mirrored = ids.graph.join(places, places[-1] - places).view(2, -1)
    states = looked_up(known(ids, network.embedding.num_embeddings), network.embedding)
    for layer in [*network.layers] * network.passes:
        assert isinstance(layer, EncoderLayer)
        mixed = _attend(layer.attention, through(states, layer.norm), ids, mirrored)
        states = linear(mixed, layer.attention.project_out, onto=states)
        states = states + through(states, *layer.feed_forward)
    return through(states, network.encoder_norm)


def _attend(attention: NearestAttention, states: Value, ids: Value, mirrored: Value) -> Value:
    """Scores are [side, head, key, query], and the second side sees the input mirrored."""
    g, (_, heads, radius) = states.graph, attention.distance_bias.shape
    weights = attention.project_in.weight.unflatten(0, (2, 3, heads, -1))
    head_width, sides, length = weights.shape[3], states[mirrored], ids.size()
    columns = g.Unsqueeze(sides.permute(0, 2, 1), [1])
    queries = g.MatMul(array(weights[:, 0] * head_width**-0.5), columns)
    keys = g.Unsqueeze(sides, [1]) @ array(weights[:, 1].mT)
    values = g.MatMul(array(weights[:, 2]), columns)
    biases = array(BIAS_SCALE * attention.distance_bias)
    biases = np.pad(biases, [(0, 0), (0, 0), (1, 0)], constant_values=MASKED)
    same_word_bias = array(BIAS_SCALE * attention.same_word_bias[..., None, None])
    words, places = ids[mirrored].view(2, 1, -1, 1), mirrored[0].view(-1, 1)

    def block(turn: Value, mixed: Value) -> Sequence[object]:
        first = turn * QUERIES
        own = g.Range(first, g.Min(first + QUERIES, length), 1)
        same = words.equals(g.Gather(words, own, axis=2).view(2, 1, 1, -1)).to(FLOAT)
        scores = keys @ g.Gather(queries, own, axis=3) + same * same_word_bias
        scores = scores + g.Gather(biases, g.Clip(places - own, 0, radius), axis=2)
        taken = g.Exp(scores - g.CumSum(_softplus(scores), 2))
        return first + QUERIES < length, g.join(mixed, values @ taken, axis=3)

    [mixed] = g.repeat(block, zeros(2, heads, head_width, 0))
    rightward, leftward = (
        mixed[side].view(heads * head_width, -1).permute(1, 0) for side in (0, 1)
    )
    return g.join(rightward, leftward[mirrored[1]], axis=1)


def _softplus(scores: Value) -> Value:
    """The runtime's own `Softplus` takes several times as long."""
    g = scores.graph
    return g.Relu(scores) - g.Log(g.Sigmoid(g.Abs(scores)))


class _Decoder:
    """What the decoder keeps of one input. Places and choices are tensors of shape [1]."""

    def __init__(self, network: SpanNetwork, bars: Bars, signed: Value) -> None:
        ids = signed.graph.Abs(signed)
        self._network, self._g, self.ids, self.length = network, ids.graph, ids, ids.size()
        g, width, radius = self._g, network.embedding.embedding_dim, network.radius
        self.copies, places = self.length * EMIT, g.Range(0, self.length, 1)
        self._memory = _encode(network, ids, places)
        self._keys = self._memory.permute(1, 0) * width**-0.5
        offsets = g.Clip(g.Range(0 - self.length, self.length, 1), -radius, radius) + radius
        self._bins = offsets.equals(np.arange(2 * radius + 1)[:, None]).to(FLOAT)
        self._markers = g.Where(ids.equals(START) | ids.equals(STOP), MASKED, 0.0)
        self._bounds = g.join((self.length - 1).view(1), [0])
        self._barred = g.Gather(bars.of(signed), 0, axis=1).to(FLOAT)
        words = bars.words[: network.embedding.num_embeddings, 0]
        self._barred_starts = g.join(self._barred, self._barred, words.astype(np.float32))

    def read(
        self, kind: Value, token: Value, ends: Value, carried: Value, cursor: Value
    ) -> tuple[Value, Value, Value]:
        """After an action: the decoder's state, what its GRU carries, and the cursor's pointer."""
        g, network, width = self._g, self._network, self._network.embedding.embedding_dim
        states = looked_up(kind, network.kind_embedding) + looked_up(token, network.embedding)
        states = linear(self._memory[ends].view(1, -1), network.ends_in, onto=states)
        inputs = states.view(1, 1, -1), *recurrent_weights(network.recurrence), None, carried
        _, carried = g.several(2, "GRU", *inputs, hidden_size=width, linear_before_reset=1)
        states, pointer = states + carried.view(1, -1), self._pointer(cursor)
        weights = g.Softmax(linear(states, network.attend).view(network.heads, -1) @ pointer)
        states = linear((weights @ self._memory).view(1, -1), network.context_in, onto=states)
        states = through(states + through(states, *network.feed_forward), network.decoder_norm)
        return states, carried, pointer

    def start(self, states: Value, pointer: Value) -> list[Value]:
        network = self._network
        copies = linear(states, network.start_query).view(2, -1) @ pointer + self._markers
        biases = array(network.token_logits.bias).copy()
        biases[:STOP] = MASKED
        words = self._g.Gemm(states, array(network.token_logits.weight.T), biases)
        return self._likeliest(self._g.join(copies.view(-1), words.view(-1)), self._barred_starts)

    def end(self, states: Value, kind: Value, first: Value) -> tuple[Value, Value]:
        """The log-probability of the copy's likeliest end, and the places that it then covers."""
        g, network = self._g, self._network
        parts = states, self._memory[first], looked_up(kind, network.kind_embedding)
        scores = through(g.join(*parts, axis=1), *network.end_query) @ self._pointer(first)
        walk = first, self._bounds[kind], g.Gather([1, -1], kind)
        places = g.Range(*(one.view() for one in walk))
        logits = scores.view(-1)[places] - 2.0
        barred = g.CumSum(self._barred[places], 0)
        chance, choice = self._likeliest(logits - g.CumSum(g.Softplus(logits), 0), barred)
        return chance, g.Slice(places, [0], choice + 1)

    def _pointer(self, anchor: Value) -> Value:
        """A query times this scores each place, by its content and its distance from `anchor`."""
        first = self.length - anchor
        return self._g.join(self._keys, self._g.Slice(self._bins, first, first + self.length, [1]))

    def _likeliest(self, logits: Value, barred: Value) -> list[Value]:
        return self._g.several(2, "TopK", self._g.LogSoftmax(logits) + barred * MASKED, [1])


WRITER = Writer(
    stepper=lambda network, _, bars: partial(step, network, bars()),
    keep_words=lambda network, ids: keep_rows(ids, network.embedding, network.token_logits),
    unseen_tags="negate",
)
