"""The span model's ways with long rows and large vocabularies, against its plain ones."""

from itertools import product
from random import Random

import pytest
import torch
from torch.testing import assert_close

from iterdec.core.settings import Settings
from iterdec.core.steps import NOT_COPIED
from iterdec.core.vocabulary import RESERVED, STOP, Vocabulary
from iterdec.models import batching
from iterdec.models.batching import EncodedStep, inference_tokens
from iterdec.models.span import alignment, attention, matches, network, words
from iterdec.models.span import model as span_model
from iterdec.models.span.actions import EMIT
from iterdec.models.span.model import SpanModel
from iterdec.models.user_code import UserCode


def build(vocabulary=12, noise=1):
    torch.manual_seed(0)
    return SpanModel(
        Settings(width=8, feed_forward=8, heads=2, layers=1, radius=3, attention_noise=noise),
        vocabulary,
        UserCode(),
    )


def text(source, output):
    return EncodedStep(source, [*output, STOP], [NOT_COPIED] * (len(output) + 1))


def copying(source, origins):
    return EncodedStep(source, [*(source[at] for at in origins), STOP], [*origins, NOT_COPIED])


def draw(count, seed=0):
    return Random(seed).choices(range(RESERVED, 9), k=count)


STEPS = [
    copying(draw(19), Random(0).sample(range(19), 19)),
    text([5, 6], [6, 11]),
    text([*draw(10), 40], [40, *draw(13, seed=1), 10]),
    copying([7], [0] * 11),
    text([], []),
]


def count_as_long(monkeypatch, tokens):
    for module in attention, network, span_model:
        monkeypatch.setattr(module, "LONG", tokens)
    for module in attention, network:
        monkeypatch.setattr(module, "BLOCK", 4)


def loss_and_gradients(model, steps):
    losses = model.loss(steps)
    weighted = losses @ torch.linspace(1, 2, len(steps))
    return losses, torch.autograd.grad(weighted, list(model.parameters()))


class Largest(torch.overrides.TorchFunctionMode):
    """Finds the most elements in any tensor that a forward pass makes."""

    elements = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if isinstance(result, torch.Tensor):
            self.elements = max(self.elements, result.numel())
        return result


def kept_for_backward(model, steps):
    sizes = []

    def pack(tensor):
        sizes.append(tensor.numel())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        model.loss(steps)
    return sum(sizes)


@pytest.mark.parametrize("long", [1, 8])
@pytest.mark.parametrize("large", [4, 100])
def test_long_rows_and_many_words_change_no_loss_or_gradient(long, large, monkeypatch):
    model = build().eval()
    expected = loss_and_gradients(model, STEPS)
    count_as_long(monkeypatch, long)
    monkeypatch.setattr(network, "LARGE_VOCABULARY", large)
    monkeypatch.setattr(words, "TILE", {"cpu": 1})
    monkeypatch.setattr(words, "FEWEST_WORDS", 5)
    assert_close(loss_and_gradients(model, STEPS), expected, atol=1e-4, rtol=1e-4)


def test_the_backward_pass_of_a_long_row_meets_the_same_noise(monkeypatch):
    count_as_long(monkeypatch, 8)
    model = build().double()
    bias = model.attend.bias

    def loss(shift):
        torch.manual_seed(1)
        bias.data += shift
        return model.loss(STEPS[:1])

    direction = 1e-6 * torch.randn_like(bias)
    [gradient] = torch.autograd.grad(before := loss(0), bias)
    assert_close((loss(direction) - before)[0], gradient @ direction, atol=0, rtol=1e-3)


def test_long_rows_and_many_words_train_in_bfloat16(monkeypatch):
    model = build().eval()
    exact = torch.cat([one.flatten() for one in loss_and_gradients(model, STEPS[:1])[1]])
    count_as_long(monkeypatch, 8)
    monkeypatch.setattr(network, "LARGE_VOCABULARY", 4)
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        loss = model.loss(STEPS[:1])
    rough = torch.cat([one.flatten() for one in torch.autograd.grad(loss, model.parameters())])
    assert 0 < (exact - rough).norm() < 0.1 * exact.norm()


def test_matches_are_those_found_a_token_at_a_time():
    source, output = draw(12), [*draw(12)[2:9], *draw(12)[:3:-1], *draw(5, seed=1)]
    found = matches.Matches([text(source, output)], 14, 12, torch.device("cpu"))
    for point in Random(0).sample(range(len(output) + 2), len(output) + 2):
        expected = torch.zeros(2, 14, dtype=torch.int16)
        for start, side in product(range(12), range(2)):
            span = source[start::-1] if side else source[start:]
            same = [one == other for one, other in zip(span, output[point:], strict=False)]
            expected[side, start + 1] = [*same, False].index(False)
        assert torch.equal(found.reach(torch.tensor([[point]]))[0, 0], expected.flatten())


@pytest.mark.parametrize("origins", [lambda count: range(count), lambda count: [7, 3] * count])
def test_what_training_keeps_of_a_long_row_grows_linearly(origins):
    short, long = (
        kept_for_backward(build(), [copying(draw(count), origins(count)[:count])])
        for count in (1100, 2200)
    )
    assert long < 2.1 * short


def test_short_rows_are_not_padded_to_a_long_output():
    model, long, short = build(), copying([5], [0] * 1100), copying([5], [0])
    alone = kept_for_backward(model, [long])
    assert kept_for_backward(model, [long, *[short] * 20]) < 1.5 * alone


@torch.no_grad()
def test_a_long_match_is_one_action_and_needs_no_square_table():
    model, source = build(), draw(1100)
    step = text(source, [*source[:500:-1], 11, *source[:500]])
    memory = model.encode([source])
    with Largest() as largest:
        actions = alignment.choose_programs(model, memory, [step])
    lengths = (actions.lasts - actions.firsts).abs()[actions.kinds != EMIT] + 1
    assert lengths.tolist() == [599, 500]
    assert largest.elements < 200 * len(source)


def test_a_batch_never_has_logits_for_all_of_a_large_vocabulary():
    model, rng = build(vocabulary=20_000), Random(0)
    sources = [rng.sample(range(RESERVED, 20_000), 4) for _ in range(100)]
    with Largest() as largest:
        model.loss([text(source[:2], source[1:]) for source in sources])
    assert largest.elements < 100 * 20_000 / 4


def test_a_sample_of_the_words_has_about_their_total():
    torch.manual_seed(0)
    every = words.Words(0.3 * torch.randn(20_000, 8), torch.randn(20_000))
    every.biases[7] = 10  # As much as all the others together.
    states, needed = torch.randn(1, 5, 8), torch.tensor([[True] * 4 + [False]])
    expected = (states @ every.weights.T + every.biases).logsumexp(-1) * needed
    sample = every.sampled(torch.tensor([7, 7, 9]))
    assert len(sample.biases) < 1100
    assert_close(every.log_total(states, needed), expected)
    assert_close(sample.log_total(states, needed), expected, atol=0.2, rtol=0)


def test_batches_shrink_once_the_vocabulary_is_large():
    sizes = 10, batching.LARGE_VOCABULARY, 4 * batching.LARGE_VOCABULARY
    vocabularies = (Vocabulary(map(str, range(size - RESERVED))) for size in sizes)
    assert list(map(inference_tokens, vocabularies)) == [8192, 8192, 2048]


@torch.no_grad()
def test_many_words_change_nothing_in_decoding(monkeypatch):
    model, inputs = build().eval(), [draw(5), draw(2)]
    expected = model.start(inputs).log_probs()
    monkeypatch.setattr(network, "LARGE_VOCABULARY", 4)
    assert_close(model.start(inputs).log_probs(), expected)
