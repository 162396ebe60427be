"""The recurrent models, against their formulas."""

import pytest
import torch
from torch.testing import assert_close

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.vocabulary import START, STOP
from iterdec.models.batching import EncodedStep
from iterdec.models.families import family_of
from iterdec.models.rnn import CELLS, RecurrentModel
from iterdec.models.user_code import UserCode

SOURCE, PREFIX = torch.tensor([[START, 5, 6, 7, STOP]]), torch.tensor([[START, 7, 8, 5]])
STEP = EncodedStep([5, 6, 7], [7, 8, 5, STOP], [])

SCORES = {
    "bahdanau": lambda a, d, e: a.vector.weight[0] @ (a.query.weight @ d + a.key.weight @ e).tanh(),
    "luong-dot": lambda a, d, e: d @ e,
    "luong-general": lambda a, d, e: d @ (a.key.weight @ e),
    "luong-product": lambda a, d, e: a.vector.weight[0] @ (d * e).tanh(),
}


def build(seed=0, **changes):
    torch.manual_seed(seed)
    settings = Settings(width=8, layers=2, attention="luong-dot").changed(changes)
    return RecurrentModel(settings, 10, UserCode())


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("attention", ["none", *SCORES])
@torch.no_grad()
def test_logits_and_maps_match_the_formulas(cell, attention):
    model = build(cell=cell, attention=attention)
    encoded, carried = model.encoder(model.embedding(SOURCE[0]))
    state, logits, maps = encoded[-1], [], []

    def context(state):
        scores = [SCORES[attention](model.attention, state, other) for other in encoded]
        maps.append(torch.stack(scores).softmax(0))
        return maps[-1] @ encoded

    for fed in model.embedding(PREFIX[0]):
        if attention == "bahdanau":
            fed = torch.cat([fed, context(state)])
        [state], carried = model.decoder(fed[None], carried)
        if attention.startswith("luong"):
            logits.append(model.output(model.combine(torch.cat([state, context(state)])).tanh()))
        else:
            logits.append(model.output(state))

    assert_close(model(SOURCE, PREFIX)[0], torch.stack(logits))
    expected = [torch.stack(maps)[:, 1:-1]] if maps else []
    assert_close([one.weights for one in model.attention_maps(STEP)], expected)


@pytest.mark.parametrize("attention", ["bahdanau", "luong-product"])
def test_one_query_at_a_time_has_the_gradients_of_all_at_once(attention):
    model = build(attention=attention)
    states, pull = torch.randn(2, 3, 8, requires_grad=True), torch.randn(2, 3, 5)

    def gradients(size):
        memory, _ = model.encode(torch.cat([SOURCE, SOURCE.flip(1)]))
        weights = torch.cat([model.attention(part, memory) for part in states.split(size, 1)], 1)
        inputs = [states, memory.keys, *model.attention.parameters()]
        return torch.autograd.grad((weights * pull).sum(), inputs)

    assert_close(gradients(1), gradients(3))


def test_without_teacher_forcing_the_decoder_reads_its_own_predictions():
    model = build(teacher_forcing=0.0)
    logits = model(SOURCE, PREFIX)
    own = torch.cat([PREFIX[:, :1], STOP + logits[:, :-1, STOP:].argmax(-1)], dim=1)
    assert not own.equal(PREFIX)
    assert_close(model.eval()(SOURCE, own), logits)


def test_the_ratio_is_the_share_of_gold_tokens():
    model = build(teacher_forcing=0.75)
    own = STOP + model(SOURCE, PREFIX[:, :1])[0, 0, STOP:].argmax()
    prefix = torch.tensor([[START, 5 if own != 5 else 6]])
    mixed = model(SOURCE.expand(400, -1), prefix.expand(400, -1))[:, 1]
    forced = mixed.isclose(model.eval()(SOURCE, prefix)[:, 1], atol=1e-5).all(-1)
    assert forced.float().mean().item() == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize("cell", CELLS)
def test_a_random_start_ignores_the_source_and_is_saved_with_the_weights(cell):
    model, other = (build(seed, cell=cell, decoder_start="random") for seed in (0, 1))
    assert_close(model.encode(SOURCE)[1], model.encode(PREFIX)[1])
    other.load_state_dict(model.state_dict())
    assert other.loss([STEP]).equal(model.loss([STEP]))


def test_a_random_start_needs_attention():
    with pytest.raises(InputError, match="never sees the source"):
        family_of(Settings(model="rnn", attention="none", decoder_start="random"))
