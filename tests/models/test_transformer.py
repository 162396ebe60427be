"""The Transformer's architecture and its copy decoder."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import PAD, START, STOP, UNKNOWN
from iterdec.models import blocks
from iterdec.models.batching import EncodedStep
from iterdec.models.dropout import Dropout
from iterdec.models.packing import Packing
from iterdec.models.search.greedy import greedy
from iterdec.models.tokens import token_losses
from iterdec.models.transformer.layers import FeedForward
from iterdec.models.transformer.model import Transformer
from iterdec.models.transformer.positions import POSITIONS
from iterdec.models.user_code import UserCode

VOCABULARY = 10


def build(vocabulary=VOCABULARY, copy=True, **changes):
    torch.manual_seed(0)
    usual = Settings(width=16, heads=2, feed_forward=32, layers=1, radius=8, label_smoothing=0.1)
    return Transformer(usual.changed({"copy_decoder": copy}, changes), vocabulary, UserCode())


def step(input_, output):
    return EncodedStep(input_, output, [])


def test_the_papers_model_has_its_size_and_first_weights():
    model = build(535, width=64, heads=4, feed_forward=256, layers=6, copy=False)
    assert sum(value.numel() for value in model.parameters()) == 735_506
    assert model.embedding.weight.std().item() == pytest.approx(1, abs=0.02)
    for matrix in model.hidden_matrices():
        assert matrix.abs().max().item() == pytest.approx((6 / sum(matrix.shape)) ** 0.5, rel=0.01)


def test_hidden_matrices_do_not_depend_on_the_vocabulary():
    assert len(build(16).hidden_matrices()) == len(build(17).hidden_matrices()) == 17


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_without_positions_it_is_torchs_transformer(norm):
    model = build(positions="none", copy=False, norm=norm)
    options = {"dropout": 0, "batch_first": True, "norm_first": norm == "pre"}
    encoder = nn.TransformerEncoderLayer(16, 2, 32, **options)
    decoder = nn.TransformerDecoderLayer(16, 2, 32, **options)
    [our_encoder], [our_decoder] = model.encoder, model.decoder
    for theirs, ours in (encoder, our_encoder), (decoder, our_decoder):
        theirs.linear1, _, theirs.linear2 = ours.feed_forward
    for theirs, ours in (
        (encoder.self_attn, our_encoder.attention),
        (decoder.self_attn, our_decoder.attention),
        (decoder.multihead_attn, our_decoder.cross),
    ):
        stacked = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
        theirs.in_proj_weight, theirs.out_proj.weight = nn.Parameter(stacked), ours.out.weight

    source, prefix = torch.tensor([[START, 5, 6, 7, STOP]]), torch.tensor([[START, 8, 9]])
    last = nn.LayerNorm(16) if norm == "pre" else nn.Identity()
    memory = last(encoder(model.embedding(source)))
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    states = last(decoder(model.embedding(prefix), memory, tgt_mask=causal))
    assert_close(model(source, prefix), states @ model.embedding.weight.T / 4)


@torch.no_grad()
def test_the_copy_mixture_matches_the_formula():
    model = build()
    source = torch.tensor([[START, 5, 11, 5, STOP], [START, 10, STOP, PAD, PAD]])
    prefix = torch.tensor([[START, 6], [START, 7]])
    memory, packing = model.encode(source), Packing(prefix)
    states = packing.unpack(model.decode(memory, prefix, packing))
    found = model(source, prefix).exp()
    for row, length in enumerate([5, 3]):
        for at, state in enumerate(states[row]):
            gate = model.copy.gate(state).sigmoid()[0]
            attention = (memory.states[row, :length] @ model.copy.query(state) / 4).softmax(0)
            expected = torch.zeros(12)
            expected[:VOCABULARY] = (1 - gate) * (model.embedding.weight @ state / 4).softmax(0)
            for word, weight in zip(source[row, :length], attention, strict=True):
                expected[word] += gate * weight
            assert_close(found[row, at], expected)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("positions", POSITIONS)
def test_the_packed_loss_and_gradients_are_those_of_one_step_at_a_time(positions, copy, training):
    model = build(positions=positions, copy=copy, layers=2).train(training)
    steps = [step([5, 10, 6, 5], [10, 5, STOP]), step([], [7, 8, 9, 9, STOP]), step([6], [STOP])]

    def alone(one):
        source, prefix, targets = model._batch([one])
        log_probs = model(source, prefix).log_softmax(-1)
        return token_losses(log_probs, targets, 0.1 * training, VOCABULARY).sum()

    def with_gradients(losses):
        return losses, torch.autograd.grad(losses.sum(), list(model.parameters()))

    expected = with_gradients(torch.stack([alone(one) for one in steps]))
    assert_close(with_gradients(model.loss(steps)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    kept = Dropout(rate)(torch.ones(100_001, 3))
    dropped = (kept == 0).flatten()
    assert kept.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert dropped.float().mean().item() == pytest.approx(rate, abs=0.003)
    assert (dropped[1:] & dropped[:-1]).float().mean().item() == pytest.approx(rate**2, abs=0.004)


def test_the_feed_forward_block_is_relu_and_then_dropout():
    block, states = FeedForward(4, 32, 0.5), torch.randn(6, 4, requires_grad=True)

    def with_gradients(function):
        torch.manual_seed(0)
        result = function(states)
        return result, torch.autograd.grad(result.square().sum(), [states, *block.parameters()])

    first, dropout, second = block
    assert_close(with_gradients(block), with_gradients(lambda x: second(dropout(first(x).relu()))))


@pytest.mark.parametrize("long", [256, 2])
def test_under_dropout_the_gradient_is_the_slope_of_the_same_loss(long, monkeypatch):
    monkeypatch.setattr(blocks, "LONG", long)
    monkeypatch.setattr(blocks, "BLOCK", 2)
    model = build(dropout=0.3, copy=False).double()
    weight = model.encoder[0].attention.value.weight

    def loss():
        torch.manual_seed(0)
        return model.loss([step([5, 6, 7, 8, 9], [9, 8, 7, STOP])])[0]

    before = loss()
    [gradient] = torch.autograd.grad(before, weight)
    weight.data += 1e-3 * gradient / gradient.norm()
    assert (loss() - before).item() / 1e-3 == pytest.approx(gradient.norm().item(), rel=0.02)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("gate", [-1e4, -95, 0, 95, 1e4])
def test_loss_and_gradients_are_finite_at_any_gate(gate, training):
    model = build().train(training)
    nn.init.constant_(model.copy.gate.bias, gate)
    loss = model.loss([step([5, 12], [5, 12, 9, 11, 40, STOP]), step([11], [12, STOP])])
    loss.sum().backward()
    assert loss.isfinite().all()
    assert all(value.grad.isfinite().all() for value in model.parameters())


def test_an_unseen_word_is_a_choice_only_where_the_source_has_it():
    model = build().eval()
    log_probs = model.start([[5, 10], [11, 5], [5]]).log_probs()
    possible = log_probs[:, VOCABULARY:].isfinite()
    assert possible.tolist() == [[True, False], [False, True], [False, False]]
    losses = model.loss([step([5], [10, STOP]), step([5], [UNKNOWN, STOP]), step([10], [STOP])])
    assert_close(losses[0], losses[1])


def test_it_learns_to_copy_unseen_words():
    model = build()
    steps = [step([5, 10, 6], [10, STOP]), step([6, 5, 14], [14, STOP])]
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02, fused=True)
    for _ in range(30):
        optimiser.zero_grad()
        model.loss(steps).mean().backward()
        optimiser.step()
    with torch.inference_mode():
        [found] = greedy(model.eval().start([[5, 12, 6]]), [4])
    assert found.ids == [12, STOP]
    assert model.attention_maps(steps[0])[-1].weights[0].argmax() == 1


def test_there_is_a_map_for_each_layer_and_for_copying():
    maps = build(layers=2).attention_maps(step([5, 6, 7], [7, STOP]))
    assert [one.name for one in maps] == ["layer 1", "layer 2", "copy"]
    assert {one.weights.shape for one in maps} == {(2, 3)}
