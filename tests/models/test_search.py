import math
import random
from collections import Counter

import pytest
import torch

from iterdec.core.vocabulary import HALT, RESERVED, STOP
from iterdec.models.search.beam import TOLERANCE, beam_search
from iterdec.models.search.greedy import greedy

from fakes import CHOICES, TokenDecoder, offering, tiny_span_model

A, B, C = range(RESERVED, RESERVED + 3)
WIDE = 100_000


class SynonymDecoder(TokenDecoder):
    """Has two ways to write B, as a span model has several ways to write a text."""

    def spell(self, index, choices):
        return [B if choice == C else choice for choice in choices]


def fixed(outputs, decoder=TokenDecoder):
    return decoder(offering(lambda ids: outputs), [[A]])


def at_random(ids, prefix):
    rng = random.Random(repr((ids, prefix)))
    odds = {id_: rng.random() ** 3 for id_ in (STOP, HALT, A, B, C)}
    return {id_: part / sum(odds.values()) for id_, part in odds.items()}


def exhaustive(decoder, limit, penalty=0.0):
    """Every output of a one-input decoder with its total probability, best first."""
    totals = Counter()
    paths = [((), 0.0)]
    while paths:
        allowed = [
            (row, (*paths[row][0], choice), paths[row][1] + log_prob)
            for row, log_probs in enumerate(decoder.log_probs().tolist())
            for choice, log_prob in enumerate(log_probs)
            if log_prob > -math.inf
        ]
        decoder.select(torch.tensor([row for row, _, _ in allowed]))
        complete, written = decoder.advance(torch.tensor([path[-1] for _, path, _ in allowed]))
        live = []
        for row, (_, path, score) in enumerate(allowed):
            if written[row] > limit:
                totals[tuple(decoder.spell(0, path)[:limit]), False] += math.exp(score)
            elif complete[row]:
                totals[tuple(decoder.spell(0, path)), True] += math.exp(score)
            else:
                live.append(row)
        decoder.select(torch.tensor(live, dtype=torch.long))
        paths = [allowed[row][1:] for row in live]
    assert totals.total() == pytest.approx(1)
    outputs = [(list(ids), complete, math.log(total)) for (ids, complete), total in totals.items()]
    return sorted(outputs, key=lambda one: -one[2] / (len(one[0]) ** penalty if one[1] else 1))


def assert_same(found, expected, tolerance=1e-9):
    assert [(one.ids, one.complete) for one in found] == [one[:2] for one in expected]
    assert [one.score for one in found] == pytest.approx(
        [one[2] for one in expected], abs=tolerance
    )


def fields(hypotheses):
    return [(one.ids, one.complete, one.score) for one in hypotheses]


@pytest.mark.parametrize("decoder", [TokenDecoder, SynonymDecoder])
@pytest.mark.parametrize("penalty", [0, 0.6, 2])
def test_a_wide_beam_equals_exhaustive_search(decoder, penalty):
    inputs = [[seed] for seed in range(8)]
    expected = [exhaustive(decoder(at_random, [ids]), 4, penalty) for ids in inputs]
    assert any(outputs[0][1] for outputs in expected)
    for count in (1, 3, WIDE):
        found = beam_search(decoder(at_random, inputs), [4] * 8, WIDE, count, penalty)
        tolerance = TOLERANCE if decoder is SynonymDecoder and count < WIDE else 1e-9
        for hypotheses, outputs in zip(found, expected, strict=True):
            assert_same(hypotheses, outputs[:count], tolerance)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("penalty", [0, 1])
def test_span_programs_merge_as_in_exhaustive_search(seed, penalty):
    model, inputs = tiny_span_model(seed=seed), [[A, B]]
    expected = exhaustive(model.start(inputs), 2, penalty)
    # Each word is written at least three ways, and is still listed once.
    assert sum(complete for _, complete, _ in expected) == 2 * (1 + 2 + 4)
    for count, tolerance in ((1, TOLERANCE), (4, TOLERANCE), (WIDE, 1e-9)):
        (found,) = beam_search(model.start(inputs), [2], WIDE, count, penalty)
        assert_same(found, expected[:count], tolerance)


def test_two_spellings_together_beat_a_likelier_single_one():
    outputs = {(STOP,): 0.4, (A, A, B, STOP): 0.3, (A, A, C, STOP): 0.3}
    (found,) = beam_search(fixed(outputs, SynonymDecoder), [9], 3)
    assert_same(found, [([A, A, B, STOP], True, math.log(0.6))])


@pytest.mark.parametrize("penalty", [0, 1])
@pytest.mark.parametrize("span", [False, True])
def test_a_beam_of_one_is_greedy(span, penalty):
    inputs = [[A] * length + [B] for length in range(12)]
    limits = [1 + len(ids) % 5 for ids in inputs]
    start = tiny_span_model().start if span else lambda ids: TokenDecoder(at_random, ids)
    expected = [[best] for best in greedy(start(inputs), limits)]
    assert beam_search(start(inputs), limits, 1, 1, penalty) == expected


def test_the_beam_finds_what_greedy_search_misses():
    outputs = {(A, A, STOP): 0.32, (A, B, STOP): 0.28, (B, STOP): 0.4}
    assert greedy(fixed(outputs), [9])[0].ids == [A, A, STOP]
    assert beam_search(fixed(outputs), [9], 2)[0][0].ids == [B, STOP]


def test_short_outputs_that_end_first_do_not_stop_a_better_long_one():
    long = (*[A] * 20, STOP)
    outputs = {(STOP,): 0.2, (A, STOP): 0.15, (A, A, STOP): 0.1, long: 0.55}
    (found,) = beam_search(fixed(outputs), [30], 2, 2)
    assert_same(found, [(list(long), True, math.log(0.55)), ([STOP], True, math.log(0.2))])


def test_a_length_penalty_lets_an_unlikely_prefix_win_by_growing():
    long = (*[A] * 999, STOP)
    outputs = {(STOP,): 0.991, long: 0.009}
    assert beam_search(fixed(outputs), [999], 2)[0][0].ids == [STOP]
    (found,) = beam_search(fixed(outputs), [999], 2, length_penalty=1)
    assert_same(found, [(list(long), True, math.log(0.009))])


def test_a_length_penalty_does_not_favour_a_runaway():
    outputs = {(B, STOP): 0.6, (A,) * 99: 0.4}
    assert beam_search(fixed(outputs), [50], 2, length_penalty=1)[0][0].ids == [B, STOP]


def test_search_stops_once_no_live_prefix_matters():
    decoder = fixed({(B, STOP): 0.999, (A,) * 999: 0.001})
    beam_search(decoder, [500], 4)
    assert decoder.decisions == 2


def test_tied_outputs_do_not_keep_search_going_to_the_limit():
    def script(ids, prefix):
        return {A: 0.5, B: 0.5} if prefix else {STOP: 0.4, HALT: 0.4, A: 0.2}

    decoder = TokenDecoder(script, [[A]])
    assert len(beam_search(decoder, [500], 3)[0]) == 1
    assert decoder.decisions < 100


def test_a_beam_wider_than_the_vocabulary_lists_only_what_exists():
    (found,) = beam_search(fixed({(A, STOP): 0.7, (HALT,): 0.3}), [9], 4 * CHOICES, 50)
    assert_same(found, [([A, STOP], True, math.log(0.7)), ([HALT], True, math.log(0.3))])


@pytest.mark.parametrize(("floor", "listed"), [(0.1, 2), (0.5, 1), (0.9, 0)])
def test_outputs_below_the_floor_are_left_out(floor, listed):
    decoder = fixed({(A, STOP): 0.7, (HALT,): 0.3})
    assert len(beam_search(decoder, [9], 4, 4, floors=[math.log(floor)])[0]) == listed


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("penalty", [0, 1])
def test_a_batch_changes_no_output(width, penalty):
    model = tiny_span_model(RESERVED + 2)
    inputs, limits = [[A, B], [B, A, C] * 15, [], [C]], [4, 30, 2, 1]
    together = beam_search(model.start(inputs), limits, width, width, penalty)
    for ids, limit, found in zip(inputs, limits, together, strict=True):
        (alone,) = beam_search(model.start([ids]), [limit], width, width, penalty)
        assert_same(found, fields(alone))


@pytest.mark.parametrize(
    "search", [greedy, lambda *given: [best for (best,) in beam_search(*given, 3)]]
)
def test_each_input_has_its_own_limit_which_an_output_may_just_reach(search):
    script = offering(lambda ids: {(A, A, A, HALT): 0.9, (B, HALT): 0.1})
    found = search(TokenDecoder(script, [[A]] * 3), [2, 3, 4])
    assert [(one.ids, one.complete) for one in found] == [
        ([A, A], False),
        ([A, A, A, HALT], True),
        ([A, A, A, HALT], True),
    ]
