from itertools import product
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import HALT, PAD, RESERVED, STOP
from iterdec.models.batching import EncodedStep
from iterdec.models.build import build_model
from iterdec.models.search.greedy import greedy
from iterdec.models.span import alignment, attention
from iterdec.models.span.actions import BACKWARD, EMIT, FORWARD, Action, Actions, program, run
from iterdec.models.span.model import SpanModel
from iterdec.models.user_code import UserCode
from iterdec.tasks import TASKS

VOCABULARY = 12


@pytest.fixture
def model():
    torch.manual_seed(0)
    return SpanModel(
        Settings(width=16, feed_forward=16, heads=4, layers=2, radius=3, attention_noise=1),
        VOCABULARY,
        UserCode(),
    ).eval()


def slow_attention(layer, states, ids):
    """One head, one query and one key at a time, walking outward."""
    length, width = states.shape
    heads = layer.same_word_bias.shape[1]
    projected = layer.project_in(states).view(length, 2, 3, heads, -1)
    mixed = torch.zeros(length, 2, heads, width // (2 * heads))
    weights = torch.zeros(length, length)
    for at, side, head in product(range(length), range(2), range(heads)):
        queries, keys, values = projected[:, side, :, head].unbind(1)
        left = 1.0
        for key in range(at + 1, length) if side == 0 else reversed(range(at)):
            bias = layer.distance_bias[side, head, min(abs(key - at), layer.radius) - 1]
            bias = bias + layer.same_word_bias[side, head] * (ids[key] == ids[at])
            share = torch.sigmoid(queries[at] @ keys[key] / len(keys[key]) ** 0.5 + 8 * bias)
            mixed[at, side, head] += left * share * values[key]
            weights[at, key] += left * share / heads
            left = left * (1 - share)
    return layer.project_out(mixed.flatten(1)), weights


@pytest.mark.parametrize("block", [1, 6, 32])
@torch.no_grad()
def test_attention_matches_the_slow_reference_whatever_the_padding(model, monkeypatch, block):
    monkeypatch.setattr(attention, "BLOCK", block)
    layer, states = model.layers[0].attention, torch.randn(2, 19, 16)
    ids = torch.randint(RESERVED, RESERVED + 3, (2, 19))
    ids[1, 11:] = PAD
    sides = attention.Sides(ids, heads=4)
    found, weights = layer(states, sides), layer.weights(states, sides)
    for row, length in enumerate([19, 11]):
        expected = slow_attention(layer, states[row, :length], ids[row, :length])
        torch.testing.assert_close(found[row, :length], expected[0])
        torch.testing.assert_close(weights[row, :length, :length], expected[1])


def test_stick_breaking_in_place_gives_the_weights_of_training():
    scores = torch.randn(3, 40) * torch.tensor([1, 30, 200])[:, None]
    scores[:, 0] = attention.MASKED
    expected = attention.stick_breaking(scores.clone().requires_grad_())
    torch.testing.assert_close(attention.stick_breaking(scores), expected.detach())


def test_the_gradient_of_attention_is_the_slow_references(model, monkeypatch):
    monkeypatch.setattr(attention, "BLOCK", 4)
    layer, states = model.layers[0].attention, torch.randn(7, 16, requires_grad=True)
    ids, inputs = torch.randint(RESERVED, RESERVED + 3, (7,)), [states, *layer.parameters()]
    outputs = layer(states[None], attention.Sides(ids[None], 4)), slow_attention(layer, states, ids)
    found, expected = (torch.autograd.grad(one[0].sin().sum(), inputs) for one in outputs)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("noise", [0, 1])
@torch.no_grad()
def test_only_training_is_noisy(noise):
    model = SpanModel(
        Settings(width=16, feed_forward=16, heads=4, layers=1, radius=3, attention_noise=noise),
        VOCABULARY,
        UserCode(),
    )
    step = EncodedStep([5, 6, 7], [7, 6, STOP], [2, 1, -1])
    trained, first, second = (model.train(on).loss([step]).item() for on in (True, False, False))
    assert first == second
    assert (trained == pytest.approx(first, abs=1e-4)) == (noise == 0)


def test_the_written_gradient_of_stick_breaking_is_right():
    torch.manual_seed(0)
    scores = (4 * torch.randn(3, 6, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(attention.stick_breaking, scores)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-1, 4), max_size=12))
def test_a_program_writes_its_output(origins):
    source = [10, 11, 12, 13, 14]
    output = [99 if origin < 0 else source[origin] for origin in origins]
    assert run(source, program(output, origins)) == output


def test_a_pcfg_step_takes_at_most_five_spans():
    task, rng = TASKS["pcfg/productivity"], Random(0)
    steps = [one for _ in range(50) for one in task.scheme().unroll(task.tests["test"](rng).source)]
    programs = [program(step.output, step.origins) for step in steps]
    assert max(sum(action.kind != EMIT for action in actions) for actions in programs) == 5


@torch.no_grad()
def test_a_batch_gives_each_step_the_loss_that_it_has_alone(model):
    steps = [
        EncodedStep([5, 6, 7], [7, 6, 9, STOP], [2, 1, -1, -1]),
        EncodedStep([5, 6] * 8, [5, 6, 5, HALT], [4, 5, 6, -1]),
        EncodedStep([5, 40, 5], [40, 5, 8, 8, 41, HALT], [-1] * 6),
        EncodedStep([], [HALT], [-1]),
    ]
    alone = torch.cat([model.loss([step]) for step in steps])
    assert alone.max() < 100
    torch.testing.assert_close(model.loss(steps), alone)


@torch.no_grad()
def test_the_decoder_and_the_loss_give_a_program_the_same_probability(model):
    model.token_logits.bias[:STOP] = -50  # Search never takes these, and leaves them out.
    decoder, length, total = model.start([[5, 6, 7, 8]]), 6, 0
    choices = [BACKWARD * length + 4, 2, EMIT * length + 9, 2, FORWARD * length + 1, 1]
    for choice in [*choices, EMIT * length + HALT]:
        total += decoder.log_probs()[0, choice]
        complete, written = decoder.advance(torch.tensor([choice]))
    assert (complete.item(), written.item()) == (True, 5)
    assert decoder.spell(0, choices) == [8, 7, 6, 9, 5]
    step = EncodedStep([5, 6, 7, 8], [8, 7, 6, 9, 5, HALT], [3, 2, 1, -1, 0, -1])
    torch.testing.assert_close(-total, model.loss([step])[0])


@torch.no_grad()
def test_batched_decoding_equals_single(model):
    inputs = [[5], [6, 7, 8] * 9, [9, 40, 41]]
    together = greedy(model.start(inputs), [30] * 3)
    for ids, found in zip(inputs, together, strict=True):
        (alone,) = greedy(model.start([ids]), [30])
        assert (alone.ids, alone.score) == (found.ids, pytest.approx(found.score, abs=1e-4))


def all_programs(source, output):
    if not output:
        yield []
        return
    spans = product((FORWARD, BACKWARD), range(len(source)), range(len(source)))
    for action in [Action(EMIT, output[0]), *(Action(*span) for span in spans)]:
        written = run(source, [action])
        if written and written == output[: len(written)]:
            yield from ([action, *rest] for rest in all_programs(source, output[len(written) :]))


def as_tensors(actions):
    rows, cursor = [], 0
    for kind, first, last in actions:
        if kind == EMIT:
            rows.append((kind, first, cursor, cursor))
        else:
            rows.append((kind, PAD, first + 1, cursor := last + 1))
    return Actions(*torch.tensor([rows]).unbind(-1))


@torch.no_grad()
def test_a_wide_alignment_finds_the_likeliest_of_all_programs(model, monkeypatch):
    monkeypatch.setattr(alignment, "BEAM", 500)
    monkeypatch.setattr(alignment, "ACTION_COST", 0)
    rng = Random(0)
    for _ in range(6):
        source, output = rng.choices([5, 6], k=3), [*rng.choices([5, 6, 7], k=3), STOP]
        memory = model.encode([source])
        losses = [
            model.program_loss(memory, as_tensors(one)) for one in all_programs(source, output)
        ]
        torch.testing.assert_close(model.loss([EncodedStep(source, output, [-1] * 4)]), min(losses))


@pytest.mark.parametrize("training", [False, True])
def test_aligned_programs_write_their_outputs(model, training):
    rng, words = Random(0), [5, 6, 7, 40]
    steps = []
    for _ in range(60):
        source = [40, *rng.choices(words, k=rng.randint(0, 9))]
        output = [*rng.choices([*words, 8], k=rng.randint(0, 12)), STOP]
        steps.append(EncodedStep(source, output, [-1] * len(output)))
    memory = model.train(training).encode([step.input for step in steps])
    chosen = torch.stack(alignment.choose_programs(model, memory, steps), dim=-1).tolist()
    for step, row in zip(steps, chosen, strict=True):
        actions = [
            Action(EMIT, token) if kind == EMIT else Action(kind, first - 1, last - 1)
            for kind, token, first, last in row
            if (kind, token) != (EMIT, PAD)
        ]
        assert run(step.input, actions) == step.output


def test_attention_maps_show_the_copies(model):
    *layers, copies = model.attention_maps(EncodedStep([5, 6], [6, 5, STOP], [1, 0, -1]))
    assert [one.weights.shape for one in layers] == [(2, 2)] * 2
    assert copies.weights.tolist() == [[0, 1], [1, 0], [0, 0]]


def test_shared_layers_are_one_layer_used_again():
    chosen = Settings(width=16, layers=3)
    shared = build_model(chosen.changed({"share_layers": True}), 10, UserCode()).eval()
    apart = build_model(chosen, 10, UserCode()).eval()
    assert len(shared.layers) == 1
    apart.load_state_dict(shared.state_dict(), strict=False)
    for layer in apart.layers:
        layer.load_state_dict(shared.layers[0].state_dict())
    assert torch.equal(shared.encode([[5, 6, 7]]).states, apart.encode([[5, 6, 7]]).states)
