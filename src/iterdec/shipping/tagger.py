"""The tagger as a graph. It follows models/tagger/, for a single input."""

from copy import deepcopy
from functools import partial

import numpy as np
import torch

from iterdec.core.kinds import CAPITAL, OTHER, TAG
from iterdec.core.vocabulary import HALT, PAD, UNKNOWN
from iterdec.models.tagger import labels, ngrams
from iterdec.models.tagger.model import CHANGES, NETWORK, NEVER, NGRAMS, SETS, WAYS, Tagger
from iterdec.models.tagger.network import EMBEDDING, REACH
from iterdec.shipping.folding import Folding
from iterdec.shipping.graph import FLOAT, INT, Value
from iterdec.shipping.layers import (
    Bars,
    Writer,
    Written,
    array,
    keep_rows,
    linear,
    mapped,
    recurrent_weights,
)


def step(network: Tagger, folding: Folding, bars: Bars, source: Value, limit: Value) -> Written:
    """An operator takes longer to start than to run, so tables do all that they can."""
    g, codes = source.graph, network.labels.numpy()
    # Their first row is for an unseen tag, and their last for any other unseen token.
    rows = g.Clip(source + 1, 0, len(folding.words) + 1)
    flips = np.where(folding.kinds == CAPITAL, folding.words, folding.capitals)
    words = np.array([UNKNOWN, *folding.words, UNKNOWN])
    facts = (
        np.where(words < network.vocabulary, words, UNKNOWN),
        [TAG, *folding.kinds, OTHER],
        *([True, *bars.words[ids, 0], bars.unseen] for ids in (np.arange(len(flips)), flips)),
    )
    (words, kinds, *barred), sorts = np.unique(np.array(facts), axis=1, return_inverse=True)
    own = g.Gather(sorts.ravel().astype(np.int32), rows)
    is_out = codes[:, 0] == labels.OTHER
    for code, flags in zip((labels.COPY, labels.FLIP), barred, strict=True):
        is_out = is_out | (flags[:, None] > 0) & (codes == code).any(1)
    embedded = array(network.word.weight)[words] + array(network.kind.weight)[kinds]
    log_probs = _log_probs(network, g.Gather(embedded, own))
    log_probs = log_probs + g.Gather(np.float32(NEVER) * is_out, own)
    numbers, offered = _likeliest(log_probs, len(codes))
    units = g.Gather(network.ranks.numpy()[words, None] * labels.MOST, own) + numbers
    shares = g.LogSoftmax(offered * NETWORK + _counted(network, units) * NGRAMS)
    share, way = g.several(2, "TopK", shares, [1])
    score = g.Min(share + g.ReduceLogSumExp(offered), 0.0)

    spelled = np.where(codes % 2, folding.capitals[codes // 2], codes // 2)
    spelled = np.where(codes > labels.FLIP, spelled, -codes)
    chosen = g.Gather(spelled, g.Gather(numbers, way, axis=1))
    written = g.Where(chosen.equals(-labels.COPY), source.view(-1, 1, 1), chosen)
    if (codes == labels.FLIP).any():
        flipped = mapped(source, flips, source).view(-1, 1, 1)
        written = g.Where(chosen.equals(-labels.FLIP), flipped, written)
    output = g.Compress(written, written.view(-1) > 0)
    return Written(output, g.Where(output.size() <= limit, HALT, PAD), score.view())


def _log_probs(network: Tagger, states: Value) -> Value:
    g, width = states.graph, network.weight.shape[1] // 2
    windows = g.Range(0, states.size() / EMBEDDING, 1).view(-1, 1) + np.arange(2 * REACH + 1)
    states = g.Pad(states, [REACH, 0, REACH, 0])[windows]
    states = g.Relu(linear(states.view(0, -1), network.window))
    for pair in network.layers:
        inputs = states.view(0, 1, -1), *recurrent_weights(*pair)
        states = g.LSTM(*inputs, hidden_size=width, direction="bidirectional")
    return g.LogSoftmax(g.Gemm(states.view(0, -1), array(network.weight.T), array(network.bias)))


def _likeliest(log_probs: Value, count: int) -> tuple[Value, Value]:
    """[places, ways] and [ways]."""
    g = log_probs.graph
    tops, best = g.several(2, "TopK", log_probs, [1])
    gains = g.ScatterElements(log_probs - tops, best, tops + NEVER, axis=1).view(-1)
    gains = g.join(gains, [NEVER] * CHANGES) if count <= CHANGES else gains
    gains, changes = g.several(2, "TopK", gains, [CHANGES])
    at = g.Range(0, best.size(), 1).view(-1, 1).equals(changes / count).to(FLOAT)
    clashes = g.Relu(g.ReduceMax(at @ SETS.T, axes=[0], keepdims=0) - 1.0)
    gains, chosen = g.several(2, "TopK", gains @ SETS.T + clashes * NEVER, [WAYS])
    moves = at * (g.Mod(changes, count) - best).to(FLOAT)
    moves = g.Gemm(moves, g.Gather(SETS, chosen), transB=1)
    return g.Clip(best + moves.to(INT), 0, count - 1), gains + g.ReduceSum(tops, keepdims=0)


def _counted(network: Tagger, units: Value) -> Value:
    g, table = units.graph, network.ngrams.numpy()
    before = np.array([ngrams.OUTSIDE] * (ngrams.ORDER - 1) + [ngrams.OPENING])[:, None]
    closing = np.full((1, WAYS), ngrams.CLOSING)
    places = g.Range(0, units.size() / WAYS + 2, 1) + np.arange(ngrams.ORDER)[::-1, None].copy()
    units = g.join(before.repeat(WAYS, 1), units, closing)
    hashes = g.CumSum(units[places] * ngrams.FACTORS[:, None, None], 0).view(1, -1)
    starts, sizes = np.array(ngrams.halves(len(table))).T[..., None].copy()
    terms = g.Gather(table, g.Mod(hashes, sizes) + starts).to(INT)
    terms = (terms - g.Mod(hashes, ngrams.MARKS) * ngrams.VALUES).to(FLOAT)
    terms = terms * (g.Abs(terms) < ngrams.VALUES / 2).to(FLOAT)
    return g.ReduceSum(terms.view(-1, WAYS), [0], keepdims=0) / float(ngrams.SCALE)


def _keep_words(network: Tagger, ids: list[int]) -> None:
    """A label with a word that is left out is never chosen."""
    renumbered = torch.full((network.vocabulary,), -1)
    renumbered[ids] = torch.arange(len(ids))
    codes = network.labels
    codes = codes.where(codes <= labels.OTHER, 2 * renumbered[codes // 2] + codes % 2)
    network.labels = codes.where((codes >= 0).all(1, True), torch.from_numpy(labels.FIRST[0]))
    network.ranks = network.ranks[ids]
    keep_rows(ids, network.word)


def _without_rows(network: Tagger) -> Tagger:
    """A label of several tokens that only one source uses may be most of its answer."""
    network = deepcopy(network)
    is_private = (network.sources < 2) & ((network.labels > labels.OTHER).sum(1) > 1)
    network.labels[is_private] = torch.from_numpy(labels.FIRST[0])
    network.ngrams = network.safe_ngrams
    return network


WRITER = Writer(
    stepper=lambda network, words, bars: partial(step, network, Folding.added_to(words), bars()),
    keep_words=_keep_words,
    unseen_tags="negate",
    always_halts=True,
    without_rows=_without_rows,
)
