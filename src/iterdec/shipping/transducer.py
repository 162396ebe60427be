"""One step of the transducer as a graph. It follows models/transducer/, for a single input.

The cursor is held as probabilities, since ONNX has no running sum of logarithms.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from iterdec.core.kinds import CAPITAL, OTHER, SMALL, TAG
from iterdec.core.vocabulary import HALT, PAD, RESERVED, START, STOP
from iterdec.models.transducer.model import Transducer
from iterdec.models.transducer.network import (
    COPY,
    FLIP,
    INSERT,
    LONGEST_MATCH,
    NEVER,
    REPLACE,
    SKIP,
)
from iterdec.shipping.folding import Folding
from iterdec.shipping.graph import FLOAT, INT, Value
from iterdec.shipping.layers import (
    Bars,
    Writer,
    Written,
    keep_rows,
    known,
    linear,
    looked_up,
    mapped,
    recurrent_weights,
    through,
    zeros,
)


def step(network: Transducer, folding: Folding, bars: Bars, source: Value, limit: Value) -> Written:
    g, hidden = source.graph, network.decoder.hidden_size
    reading = _Reading(network, folding, bars, source)
    fits = source.size() <= network.longest_input
    limit = g.Min(limit, source.size() * 2 + network.longest_output(0)) * fits.to(INT)

    def write(turn: Value, *state: Value) -> Sequence[object]:
        choice, cursor, matches, *carried, output, score = state
        moves = _Moves(reading, choice, matches, carried)
        cursor = moves.moved(cursor)
        chance, choice = g.several(2, "TopK", moves.chances(cursor), [1])
        word, same = choice / 2, reading.words.equals(choice / 2)
        cursor = moves.after_writing(cursor, choice, same)
        matches = _shifted(g.Min(matches + 1, LONGEST_MATCH) * same.to(INT), 0)
        going = ~(word.equals(STOP) | word.equals(HALT)) & (turn < limit)
        score = score + g.Log(g.Min(chance, 1.0))
        return going, choice, cursor, matches, *moves.carried, g.join(output, choice), score

    at_start = g.Range(0, reading.words.size(), 1).equals(0).to(FLOAT)
    opening = [2 * START], at_start, reading.words * 0, *[zeros(1, 1, hidden)] * 2, [], [0.0]
    *_, choices, score = g.repeat(write, *opening)
    words = reading.ids[choices / 2]
    ids = g.Where(g.Mod(choices, 2).equals(1), mapped(words, folding.capitals, words), words)
    return Written(g.Slice(ids, [0], [-1]), g.Where(fits, ids[-1], PAD), score.view())


class _Reading:
    """An encoded source. Its unseen words are numbered from the end of the network's vocabulary."""

    def __init__(self, network: Transducer, folding: Folding, bars: Bars, source: Value) -> None:
        g, count, width = source.graph, network.vocabulary, network.word.embedding_dim
        self.network, ids = network, g.join(source, [STOP])
        words, kinds = mapped(ids, folding.words, ids), mapped(ids, folding.kinds, OTHER)
        is_tag = kinds.equals(TAG)
        tags = looked_up(known(words, count), network.word)
        tags = (is_tag & (words < count)).to(FLOAT).view(1, -1) @ tags
        self.tags = tags + through(tags, *network.tag_mix)
        words, self.kinds = (g.Compress(one, ~is_tag) for one in (words, kinds))
        different, _, numbers = g.several(3, "Unique", words)
        self.words = g.Where(words < count, words, numbers + count)
        self.ids = g.join(np.arange(count), different)
        """For each such number, its id in the file's vocabulary."""

        plain = looked_up(known(words, count), network.word)
        tokens = plain + looked_up(self.kinds, network.kind)
        weights = recurrent_weights(network.forwards, network.backwards)
        context = g.LSTM(
            tokens.view(-1, 1, width), *weights, hidden_size=width, direction="bidirectional"
        )
        both = linear(g.join(context.view(-1, 2 * width), tokens, axis=1), network.from_source)
        states, keys = g.several(2, "Split", both, axis=1)
        edged = g.Pad(plain, [1, 0, 1, 0])
        runs = g.Slice(edged, [0], [-2]), plain, g.Slice(edged, [2], edged.size().view(1))
        found = g.ReduceMax(g.Relu(linear(g.join(*runs, axis=1), network.trigrams)), axes=[0])
        self.states = states + linear(found, network.from_trigrams)
        self.keys = keys * network.decoder.hidden_size**-0.5

        self.is_capital = self.kinds.equals(CAPITAL)
        inside, has_case = words > STOP, self.is_capital | self.kinds.equals(SMALL)
        allowed = (one.view(-1, 1) for one in (inside, inside, has_case, words >= 0, inside))
        self.allowed = g.join(*allowed, axis=1)
        self.copied = self.words * 2 + self.is_capital.to(INT)
        self.flipped = self.words * 2 + (~self.is_capital).to(INT)
        choices = g.Range(0, self.ids.size() * 2, 1)
        closes = choices.equals(2 * STOP) | choices.equals(2 * HALT)
        is_word = (choices >= 2 * RESERVED) & ~bars.of(self.ids).view(-1)
        self.writable = (closes | is_word).to(FLOAT)
        self.unseen = g.Expand(0.0, (different.size() * 2).view(1))


class _Moves:
    """The probabilities of what may follow a choice, which is twice a word and 1 for a capital."""

    def __init__(
        self, reading: _Reading, choice: Value, matches: Value, carried: Sequence[Value]
    ) -> None:
        g, network, word = choice.graph, reading.network, choice / 2
        self._g, self._reading = g, reading
        kind = g.ReduceMax(reading.kinds * reading.words.equals(word).to(INT))
        kind = g.Where(kind.equals(CAPITAL), SMALL, kind)
        kind = g.Where(g.Mod(choice, 2).equals(1), CAPITAL, kind)
        token = looked_up(known(word, network.vocabulary), network.word)
        token = token + looked_up(kind, network.kind)
        token = token + looked_up(g.ReduceMax(matches), network.longest_match)
        fed = g.join(token, reading.tags, axis=1).view(1, 1, -1)
        inputs = fed, *recurrent_weights(network.decoder), None, *carried
        _, *self.carried = g.several(3, "LSTM", *inputs, hidden_size=network.decoder.hidden_size)
        output = g.join(self.carried[0].view(1, -1), reading.tags, axis=1)
        states, query = g.several(2, "Split", linear(output, network.from_output), axis=1)
        joint = g.Relu(states + reading.states + looked_up(matches, network.match))
        gates = linear(joint, network.gates)
        actions, jump, land, capital = g.several(4, "Split", gates, [5, 1, 1, 1], axis=1)
        self._land = g.Softmax((land + reading.keys @ query.view(-1, 1)).view(-1))
        self._stay, self._jump = (_choice_of(jump).permute(1, 0)[side] for side in (0, 1))
        self._actions = g.Softmax(g.Where(reading.allowed, actions, NEVER)).permute(1, 0)
        self._words = g.Softmax(linear(joint, network.word_logits)).permute(1, 0)
        self._cases = _choice_of(capital)

    def moved(self, cursor: Value) -> Value:
        """After any jump and any skips. Each turn doubles how far back the sum reaches."""
        g = self._g

        def double(_: Value, reach: Value, there: Value, skips: Value) -> Sequence[object]:
            there = there + skips * _shifted(there, 0.0, reach)
            return reach * 2 < there.size(), reach * 2, there, skips * _shifted(skips, 0.0, reach)

        landed = cursor * self._stay + g.ReduceSum(cursor * self._jump) * self._land
        return g.repeat(double, [1], landed, _shifted(self._actions[SKIP], 0.0))[1]

    def chances(self, cursor: Value) -> Value:
        g, reading, actions = self._g, self._reading, self._actions * cursor
        cases = (actions[INSERT] + actions[REPLACE]).view(-1, 1) * self._cases
        chances = g.join((self._words @ cases).view(-1), reading.unseen)
        for choices, action in (reading.copied, COPY), (reading.flipped, FLIP):
            chances = g.ScatterElements(chances, choices, actions[action], reduction="add")
        return chances * reading.writable

    def after_writing(self, cursor: Value, choice: Value, same: Value) -> Value:
        g, reading, actions = self._g, self._reading, self._actions * cursor
        word, count = choice / 2, reading.network.vocabulary
        case = g.Gather(self._cases, g.Mod(choice, 2), axis=1).view(-1)
        emitted = self._words[known(word, count)].view(-1) * case * (word < count).to(FLOAT)
        copied = g.Where(reading.copied.equals(choice), actions[COPY], actions[FLIP])
        moving_on = copied * same.to(FLOAT) + actions[REPLACE] * emitted
        after = actions[INSERT] * emitted + _shifted(moving_on, 0.0)
        return after / g.ReduceSum(after)


def _choice_of(logits: Value) -> Value:
    """From [places, 1], the chances of no and of yes. `Sigmoid` would round a small one to 0."""
    return logits.graph.Softmax(logits * [0.0, 1.0])


def _shifted(values: Value, fill: float, places: Value | None = None) -> Value:
    g = values.graph
    pads = [1, 0] if places is None else g.join(places, [0])
    return g.Slice(g.Pad(values, pads, fill), [0], g.Shape(values))


WRITER = Writer(
    stepper=lambda network, words, bars: partial(step, network, Folding.added_to(words), bars()),
    keep_words=lambda network, ids: keep_rows(ids, network.word, network.word_logits),
    unseen_tags="drop",
)
