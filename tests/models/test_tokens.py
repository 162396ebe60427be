"""Laws that hold for every token model, a user's own among them."""

from functools import partial
from itertools import product
from random import Random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import HALT, PAD, START, STOP, UNKNOWN
from iterdec.models import blocks
from iterdec.models.batching import EncodedStep
from iterdec.models.rnn import RecurrentModel
from iterdec.models.search.drafting import drafted
from iterdec.models.search.greedy import greedy
from iterdec.models.tokens import TokenModel
from iterdec.models.transformer.model import Transformer
from iterdec.models.transformer.positions import POSITIONS
from iterdec.models.user_code import UserCode

VOCABULARY = 12


class BagOfWords(TokenModel):
    def __init__(self, vocabulary_size, settings):
        super().__init__(vocabulary_size)
        self.embedding = nn.Embedding(vocabulary_size, settings.width, padding_idx=0)
        self.recurrence = nn.GRU(settings.width, settings.width, batch_first=True)
        self.output = nn.Linear(settings.width, vocabulary_size)

    def forward(self, source, prefix):
        summary = self.embedding(source).sum(1, keepdim=True)
        states, _ = self.recurrence(self.embedding(prefix) + summary)
        return self.output(states)


def transformer(positions="relative", copy=False, norm="pre", dropout=0.0):
    settings = Settings(
        width=16,
        feed_forward=32,
        heads=2,
        layers=2,
        radius=2,
        positions=positions,
        copy_decoder=copy,
        norm=norm,
        dropout=dropout,
    )
    return Transformer(settings, VOCABULARY, UserCode())


def rnn(cell="gru", attention="luong-dot", start="encoder", forcing=1.0, layers=2, dropout=0.0):
    settings = Settings(
        width=16,
        layers=layers,
        cell=cell,
        attention=attention,
        decoder_start=start,
        teacher_forcing=forcing,
        dropout=dropout,
    )
    return RecurrentModel(settings, VOCABULARY, UserCode())


MODELS = {
    "own": lambda: BagOfWords(VOCABULARY, Settings(width=16)),
    **{name: partial(transformer, name) for name in POSITIONS},
    "copy": partial(transformer, copy=True),
    "post-norm": partial(transformer, norm="post"),
    "gru": partial(rnn, "gru", "none"),
    "lstm-bahdanau": partial(rnn, "lstm", "bahdanau"),
    "plain-dot": partial(rnn, "plain", "luong-dot"),
    "gru-general-random": partial(rnn, "gru", "luong-general", "random", layers=1),
    "lstm-product-random": partial(rnn, "lstm", "luong-product", "random", layers=1),
    "unforced": partial(rnn, forcing=0.0, layers=1),
}


def step(input_, output):
    return EncodedStep(input_, output, [])


# The second is longer than the relative radius on both sides, and has an unseen word.
STEPS = [
    step([5, 6], [6, STOP]),
    step([7, 8, VOCABULARY, 9, 10, 11, 5], [5, 11, 10, 9, 8, 7, 7, 6, 5, HALT]),
    step([], [STOP]),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=MODELS)
def model(request, seeded):
    return MODELS[request.param]().eval()


@pytest.fixture(params=["1", "0"], ids=["kernels", "torch"])
def either_attention(request, monkeypatch):
    monkeypatch.setenv("ITERDEC_KERNELS", request.param)


@pytest.mark.usefixtures("either_attention")
def test_batched_equals_single(model):
    assert_close(model.loss(STEPS), torch.cat([model.loss([one]) for one in STEPS]))
    inputs = [one.input for one in STEPS]
    with torch.inference_mode():
        together = greedy(model.start(inputs), [6] * 3)
        alone = [greedy(model.start([ids]), [6])[0] for ids in inputs]
    assert [found.ids for found in together] == [found.ids for found in alone]


@pytest.mark.usefixtures("either_attention")
@torch.inference_mode()
def test_decoding_gives_the_probabilities_of_the_whole_pass(model):
    source, prefix, _ = model._batch(STEPS[1:2])
    expected = model(source, prefix).log_softmax(-1)[0]
    decoder, score = model.start([STEPS[1].input]), 0
    for at, token in enumerate(STEPS[1].output):
        log_probs = decoder.log_probs()[0]
        assert log_probs[[PAD, UNKNOWN, START]].isneginf().all()
        assert_close(log_probs[STOP:], expected[at, STOP:])
        score += log_probs[token]
        complete, written = decoder.advance(torch.tensor([token]))
        assert (complete.item(), written.item()) == (token == HALT, min(at + 1, 9))
    assert_close(-score, model.loss(STEPS)[1])


@pytest.mark.usefixtures("either_attention")
@torch.inference_mode()
def test_select_may_repeat_rows_at_any_point(model):
    inputs = [one.input for one in STEPS[:2]]
    decoder = model.start(inputs)
    decoder.select(torch.tensor([1, 0]))
    decoder.advance(torch.tensor([5, 6]))
    decoder.log_probs()
    decoder.select(torch.tensor([1, 0, 0]))
    decoder.advance(torch.tensor([7, 8, 9]))
    decoder.select(torch.tensor([2, 2, 0, 1]))
    decoder.advance(torch.tensor([10, 11, 5, 6]))

    fresh = model.start([inputs[1], inputs[1], inputs[0], inputs[1]])
    for choices in [5, 5, 6, 5], [9, 9, 7, 8], [10, 11, 5, 6]:
        fresh.advance(torch.tensor(choices))
    assert_close(decoder.log_probs(), fresh.log_probs())


@pytest.mark.parametrize("name", ["own", *POSITIONS, "copy", "post-norm"])
@pytest.mark.usefixtures("either_attention")
def test_drafting_finds_what_greedy_search_finds(name):
    model, rng = MODELS[name](), Random(0)
    inputs = [rng.choices(range(5, VOCABULARY + 1), k=rng.randrange(12)) for _ in range(24)]
    limits = [rng.randint(1, 14) for _ in inputs]
    # Half-way to copying, so that some guesses hold and others fail.
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02, fused=True)
    for _ in range(15):
        optimiser.zero_grad()
        model.loss([step(ids, [*ids, STOP]) for ids in inputs]).mean().backward()
        optimiser.step()
    with torch.inference_mode():
        expected = greedy(model.eval().start(inputs), limits)
        found = drafted(model.verifier(inputs), inputs, limits)
    assert [(one.ids, one.complete) for one in found] == [(e.ids, e.complete) for e in expected]
    assert [one.score for one in found] == pytest.approx([e.score for e in expected], abs=1e-4)


def test_it_learns_a_tiny_task(model):
    steps = [step([a, b], [b, a, HALT]) for a, b in product([5, 6], [7, 8])]
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02, betas=(0.9, 0.98), fused=True)
    model.train()
    for _ in range(60):
        optimiser.zero_grad()
        loss = model.loss(steps)
        loss.mean().backward()
        optimiser.step()
        if loss.max() < 0.5:
            break
    with torch.inference_mode():
        found = greedy(model.eval().start([one.input for one in steps]), [5] * 4)
    assert [one.ids for one in found] == [one.output for one in steps]


def test_every_parameter_trains_and_only_inner_ones_are_hidden(model):
    model.train().loss(STEPS).sum().backward()
    assert all(value.grad.isfinite().all() for value in model.parameters())
    hidden = model.hidden_matrices()
    assert 0 < len(hidden) == len(set(map(id, hidden)))
    assert all(min(matrix.shape) >= 16 for matrix in hidden)


def test_long_inputs_in_blocks_change_nothing(model, monkeypatch):
    def loss_and_gradients():
        loss = model.loss(STEPS)
        return loss, torch.autograd.grad(loss.sum(), list(model.parameters()))

    whole, maps = loss_and_gradients(), model.attention_maps(STEPS[1])
    monkeypatch.setattr(blocks, "LONG", 2)
    monkeypatch.setattr(blocks, "BLOCK", 4)
    assert_close(loss_and_gradients(), whole, atol=1e-4, rtol=1e-4)
    for blocked, expected in zip(model.attention_maps(STEPS[1]), maps, strict=True):
        assert (blocked.rows, blocked.weights.shape) == ("output", (10, 7))
        assert_close(blocked.weights, expected.weights)


@pytest.mark.parametrize("name", ["own", "relative", "gru"])
def test_unseen_words_are_unknown_without_copying(name):
    unseen = step([5, VOCABULARY + 3], [VOCABULARY + 3, VOCABULARY, STOP])
    losses = MODELS[name]().loss([unseen, step([5, UNKNOWN], [UNKNOWN, UNKNOWN, STOP])])
    assert_close(losses[0], losses[1])


def test_label_smoothing_applies_in_training_only():
    model = MODELS["own"]()
    model.label_smoothing = 0.1
    source, prefix, targets = model._batch(STEPS)
    logits = model(source, prefix).mT
    for training, smoothing in (True, 0.1), (False, 0):
        expected = nn.functional.cross_entropy(
            logits, targets, ignore_index=PAD, reduction="none", label_smoothing=smoothing
        )
        assert_close(model.train(training).loss(STEPS), expected.sum(1))


@pytest.mark.parametrize("build", [transformer, partial(rnn, forcing=0.5)])
def test_training_draws_from_the_global_generator_and_evaluation_from_none(build):
    model = build(dropout=0.3)

    def loss(seed):
        torch.manual_seed(seed)
        return model.loss(STEPS).tolist()

    assert loss(1) == loss(1) != loss(2)
    model.eval()
    assert loss(1) == loss(2)


def test_a_tied_output_layer_is_not_hidden():
    model = MODELS["own"]()
    model.output.weight = model.embedding.weight
    assert [matrix.shape for matrix in model.hidden_matrices()] == [(48, 16), (48, 16)]
