"""The kernels, against torch."""

import shutil
from functools import cache
from random import Random

import pytest
import torch
from torch.testing import assert_close

from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Settings
from iterdec.core.steps import NOT_COPIED, Step
from iterdec.core.vocabulary import PAD, RESERVED, STOP
from iterdec.models import kernels
from iterdec.models.arithmetic import computing_on
from iterdec.models.batching import EncodedStep, StepTable
from iterdec.models.build import build_model
from iterdec.models.dropout import Dropout
from iterdec.models.ids import padded
from iterdec.models.kernels.attention import PackedAttention
from iterdec.models.search.greedy import greedy
from iterdec.models.span import alignment, network
from iterdec.models.span.actions import BACKWARD, EMIT, FORWARD
from iterdec.models.transformer.model import CachedReader, CompiledReader
from iterdec.models.transformer.positions import Rotary
from iterdec.models.user_code import UserCode

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

VOCABULARY = 9
SHAPES = [
    {"width": 64, "heads": 4, "radius": 8},
    {"width": 6, "heads": 6, "radius": 1},
    {"width": 38, "heads": 2, "radius": 40},
]


@pytest.fixture
def calls(monkeypatch):
    """The names of the C functions that have run."""
    names, call = [], kernels.Kernels.call

    def recorded(self, name, *arguments):
        names.append(name)
        return call(self, name, *arguments)

    monkeypatch.setattr(kernels.Kernels, "call", recorded)
    return names


@pytest.fixture(scope="module", params=[4, 8, 16])
def any_lanes(request):
    """As on processors with each width of register."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "FLAGS", (*kernels.FLAGS, f"-DLANES={request.param}"))
        patch.setattr(kernels, "_compiled", cache(kernels._compiled.__wrapped__))
        yield


def build(code=None, **choices):
    settings = Settings(layers=2, feed_forward=8).changed(choices)
    return build_model(settings, VOCABULARY, code or UserCode()).eval()


def draw_inputs(rng):
    """With their markers, these end on both sides of a multiple of the lanes. A word is unseen."""
    lengths = 0, 1, 13, 14, 15, 30, 31, 70
    return [rng.choices(range(RESERVED, VOCABULARY + 1), k=length) for length in lengths]


def find(model):
    return kernels.find_kernels("span", model, 4, 64)


@pytest.mark.parametrize("sharpness", [1, 8])
@pytest.mark.parametrize("shape", [*SHAPES, {"share_layers": True}])
@pytest.mark.usefixtures("any_lanes")
@torch.inference_mode()
def test_the_span_encoder_gives_torchs_states(monkeypatch, calls, shape, sharpness):
    model, inputs = build(**shape), draw_inputs(Random(0))
    for layer in model.layers:
        layer.attention.project_in.weight *= sharpness
    found = model.encode(inputs)
    assert calls == ["encode"]
    monkeypatch.setenv("ITERDEC_KERNELS", "0")
    expected, real = model.encode(inputs), ~found.padding
    assert len(calls) == 1
    assert_close(found.states[real], expected.states[real], atol=2e-5 * sharpness**2, rtol=0)


def lively(seed, **shape):
    """Random weights that copy both ways, emit, stop and run away."""
    torch.manual_seed(seed)
    model = build(**shape)
    model.start_query.weight *= 3
    model.token_logits.bias[STOP:] += 2
    return model


@pytest.mark.parametrize("shape", [*SHAPES, {"share_layers": True}])
@pytest.mark.usefixtures("any_lanes")
@torch.inference_mode()
def test_greedy_search_in_c_writes_what_torch_does(monkeypatch, shape):
    rng, endings = Random(0), set()
    for seed in range(3):
        model = lively(seed, **shape)
        inputs = [one for _ in range(7) for one in draw_inputs(rng)]  # More than there are lanes.
        limits = [rng.choice([1, 5, 40]) for _ in inputs]
        found = model.compiled_greedy(inputs, limits)
        with monkeypatch.context() as patch:
            patch.setenv("ITERDEC_KERNELS", "0")
            expected = greedy(model.start(inputs), limits)
        assert [(one.ids, one.complete) for one in found] == [
            (one.ids, one.complete) for one in expected
        ]
        assert [one.score for one in found] == pytest.approx(
            [one.score for one in expected], abs=1e-3
        )
        endings |= {one.complete for one in found}
    assert endings == {True, False}


@torch.inference_mode()
def test_a_loop_that_is_skipped_gives_the_output_and_score_of_following_it(monkeypatch):
    model, inputs = lively(0), draw_inputs(Random(0))
    model.token_logits.bias[:RESERVED] = -100
    limits = [300 + number for number in range(len(inputs))]
    found = model.compiled_greedy(inputs, limits)
    monkeypatch.setenv("ITERDEC_KERNELS", "0")
    expected = greedy(model.start(inputs), limits)
    assert [len(one.ids) for one in found] == limits
    assert [one.ids for one in found] == [one.ids for one in expected]
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], rel=1e-4)


@torch.inference_mode()
def test_weights_that_are_no_numbers_stay_within_the_input_and_the_limit():
    for name, _ in build().named_parameters():
        model = lively(0)
        model.get_parameter(name).fill_(torch.nan)
        for one in model.compiled_greedy([[], [RESERVED] * 30], [9, 9]):
            assert len(one.ids) <= 10
            assert all(STOP <= id_ < VOCABULARY for id_ in one.ids)


@pytest.mark.parametrize(
    "choices",
    [
        *SHAPES,
        {"copy_decoder": True, "norm": "post"},
        *({"positions": name} for name in ("none", "absolute", "rope")),
    ],
)
@pytest.mark.usefixtures("any_lanes")
@torch.inference_mode()
def test_the_readers_agree_through_any_reads_and_selections(monkeypatch, choices):
    def full_of_nan(self, *size):
        return torch.empty(*size).fill_(torch.nan)

    monkeypatch.setattr(torch.Tensor, "new_empty", full_of_nan)  # Unwritten places must not count.
    model, rng = build(model="transformer", **choices), Random(0)
    source = model._source(draw_inputs(rng))
    found, expected = model._reader(source), CachedReader(model, source)
    assert isinstance(found, CompiledReader)
    lengths = [0] * len(source)
    for turn in range(16):
        firsts = [max(length - rng.randrange(3), 0) for length in lengths]
        tokens = [rng.choices(range(RESERVED, VOCABULARY), k=rng.randrange(24)) for _ in lengths]
        read = padded(tokens), torch.tensor(firsts)
        assert_close(found.read(*read), expected.read(*read), atol=1e-4, rtol=0)
        count = len(lengths)
        rows = (
            rng.choices(range(count), k=8) if turn % 3 == 2 else rng.sample(range(count), count - 1)
        )
        lengths = [firsts[row] + len(tokens[row]) for row in rows]
        for reader in found, expected:
            reader.select(torch.tensor(rows))
    assert max(lengths) > 2 * source.shape[1]


def draw_steps(rng):
    """Outputs are copies, forwards and backwards, and stray words."""

    def piece(ids):
        first = rng.randrange(len(ids) + 1)
        copied = ids[first : first + rng.randrange(30)][:: rng.choice([1, -1])]
        return copied + rng.choices(range(RESERVED, VOCABULARY + 2), k=rng.randrange(2))

    outputs = [(ids, [*piece(ids), *piece(ids), STOP]) for ids in draw_inputs(rng)]
    return [EncodedStep(ids, output, [NOT_COPIED] * len(output)) for ids, output in outputs]


@pytest.mark.parametrize(
    "choices",
    [
        *SHAPES,
        *({"model": "transformer", **shape} for shape in SHAPES),
        *({"model": "transformer", "positions": name} for name in ("absolute", "rope")),
    ],
)
@pytest.mark.usefixtures("any_lanes")
def test_attention_in_training_has_torchs_gradients(monkeypatch, calls, choices):
    model, steps = build(**choices).train(), draw_steps(Random(0))

    def outcome():
        torch.manual_seed(0)
        if "model" in choices:
            values = model.loss(steps)
        else:
            memory = model.encode([step.input for step in steps])
            values = memory.states[~memory.padding]
        total = (values * torch.randn_like(values)).sum()
        return values, *torch.autograd.grad(total, [*model.parameters()], materialize_grads=True)

    found = outcome()
    assert set(calls) == {"attention_forward", "attention_backward"}
    monkeypatch.setenv("ITERDEC_KERNELS", "0")
    for ours, theirs in zip(found, outcome(), strict=True):
        assert_close(ours, theirs, atol=1e-4 * (1 + theirs.abs().max().item()), rtol=0)


@pytest.mark.parametrize(("width", "sharpness"), [(16, 1), (48, 1), (80, 3)])
@pytest.mark.usefixtures("any_lanes")
def test_the_transducers_training_has_torchs_gradients(monkeypatch, calls, width, sharpness):
    vocabulary, rng = KindsVocabulary([*"abcdefgh1-", "\tV"]), Random(0)
    settings = Settings(model="transducer", width=width, dropout=0.2, unknown_rate=0.1)
    model = build_model(settings, len(vocabulary), UserCode()).train()
    with torch.no_grad():
        model.gates.weight.mul_(sharpness**2)
    sources = [rng.choices("abAB1-éÉ", k=rng.randint(1, 9)) for _ in range(11)]
    answers = [rng.choices([*"abH1ü", *one], k=rng.randint(0, 8)) for one in sources]
    steps = [
        Step((*source, "\tV"), tuple(answer), (NOT_COPIED,) * len(answer))
        for source, answer in zip(sources, answers, strict=True)
    ]

    def outcome():
        torch.manual_seed(0)
        losses = model.loss(list(StepTable(steps, vocabulary)))
        return losses, *torch.autograd.grad(losses @ torch.randn_like(losses), model.parameters())

    found = outcome()
    assert {"lstm_backward", "lattice_backward"} <= set(calls)
    monkeypatch.setenv("ITERDEC_KERNELS", "0")
    for ours, theirs in zip(found, outcome(), strict=True):
        assert_close(ours, theirs, atol=1e-4 * (1 + theirs.abs().max().item()), rtol=0)


def kept_by(attend, tokens, keys):
    """[tokens, heads, keys]: the weights after dropout, read off through one-hot values."""
    zeros, table, parts = torch.zeros(tokens, 4, 16), torch.zeros(2 * attend.radius + 1, 17), []
    places = torch.cat([torch.arange(count) for count in attend.rows[:, 3]])
    for first in range(0, keys, 16):
        values = (places[:, None, None] == first + torch.arange(16)).expand_as(zeros).float()
        parts.append(attend(zeros, zeros, values, table))
    return torch.cat(parts, dim=-1)[..., :keys]


def dropping(lengths, rate, seed=0, causal=False, radius=0):
    counts = torch.tensor(lengths)
    rows = torch.stack([counts.cumsum(0) - counts, counts] * 2, dim=1)
    found = kernels.find_kernels("softmax", build(), 4, 64)
    dropped = int(rate * 2**16)
    return PackedAttention(found, rows, radius, torch.tensor([int(causal)]), dropped, seed)


@pytest.mark.parametrize("rate", [0.125, 0.5])
def test_dropout_in_c_drops_its_share_independently_and_keeps_the_mean(rate):
    kept = torch.stack([kept_by(dropping([96] * 3, rate, seed), 288, 96) for seed in range(3)])
    assert_close(kept.unique(), torch.tensor([0, 1 / 96 / (1 - rate)]))
    dropped = (kept == 0).float().unflatten(1, (3, 96))
    assert dropped.mean() == pytest.approx(rate, abs=0.005)
    for axis in range(dropped.ndim):  # Seeds, rows, queries, heads and keys.
        assert (dropped * dropped.roll(1, axis)).mean() == pytest.approx(rate**2, abs=0.005)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.usefixtures("any_lanes")
def test_dropout_in_c_has_torchs_gradients_for_the_same_mask(causal):
    torch.manual_seed(0)
    lengths = [1, 17, 70]
    attend = dropping(lengths, 0.25, 2**32 - 1, causal, radius=3)
    masks = (kept_by(attend, 88, 70) > 0).split(lengths)
    inputs, slope = torch.randn(3, 88, 4, 16, requires_grad=True), torch.randn(88, 4, 16)
    table = torch.randn(7, 17, requires_grad=True)

    def plainly(row, mask):
        (queries, keys, values), length = row, len(mask)
        hidden = torch.ones(length, length).triu(1).bool()[:, None] & causal
        places = torch.arange(length)
        near = table[(places[:, None] - places).clamp(-3, 3) + 3]
        scores = torch.einsum("qhd,qkhd->qhk", queries, keys + near[:, :, None, :16])
        scores = ((scores + near[:, None, :, 16]) / 4).masked_fill(hidden, -torch.inf)
        return torch.einsum("qhk,khd->qhd", scores.softmax(-1) * mask[..., :length] / 0.75, values)

    found = attend(*inputs, table)
    expected = torch.cat([*map(plainly, inputs.split(lengths, dim=1), masks)])
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(one, [inputs, table], slope) for one in (found, expected)))


def test_the_transformers_attention_in_c_drops_anew_in_training_alone(calls, monkeypatch):
    model, steps = build(model="transformer", dropout=0.25), draw_steps(Random(0))
    for name, module in model.named_modules():
        if isinstance(module, Dropout) and not name.endswith(".attention.dropout"):
            module._dropped = 0

    def losses(seed):
        torch.manual_seed(seed)
        return model.loss(steps).tolist()

    assert losses(0) == losses(1)
    model.train()
    calls.clear()
    assert losses(0) == losses(0) != losses(1)
    assert set(calls) == {"attention_forward"}
    shares = set()
    monkeypatch.setattr(PackedAttention, "run", lambda self, *_: shares.add(self.dropped / 2**16))
    losses(0)
    assert shares == {0, 0.25}


def programs_of(model, steps, seed=0):
    torch.manual_seed(seed)
    actions = alignment.choose_programs(model, model.encode([one.input for one in steps]), steps)
    rows = torch.stack(actions, dim=-1).tolist()
    return [[one for one in row if one[:2] != [EMIT, PAD]] for row in rows]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", ["likeliest", "drawn", "sure", "many words"])
@pytest.mark.usefixtures("any_lanes")
@torch.no_grad()
def test_alignment_in_c_chooses_torchs_programs(monkeypatch, calls, shape, case):
    if case == "sure":
        monkeypatch.setattr(alignment, "SURE", 5)
        monkeypatch.setattr(alignment, "SURE_PAST", 0)
    if case == "many words":
        monkeypatch.setattr(network, "LARGE_VOCABULARY", 1)
    model = lively(0, **shape, attention_noise=0.0).train(case == "drawn")
    steps = draw_steps(Random(0)) + draw_steps(Random(1))
    found = programs_of(model, steps)
    assert "align" in calls
    assert {one[0] for row in found for one in row} == {FORWARD, BACKWARD, EMIT}
    monkeypatch.setenv("ITERDEC_KERNELS", "0")
    assert found == programs_of(model, steps)


@torch.no_grad()
def test_alignment_in_c_feels_the_noise_on_reading(monkeypatch):
    model, steps, found = lively(0).train(), draw_steps(Random(0)), []
    model.context_in.weight *= 10
    for scale in 1e-9, 1e-9, 10:
        monkeypatch.setattr(network, "READING_NOISE", scale)
        found.append(programs_of(model, steps))
    assert found[0] == found[1] != found[2]


@torch.no_grad()
def test_alignment_in_c_refuses_scores_that_are_no_numbers():
    model = lively(0)
    model.decoder_norm.bias.fill_(torch.nan)
    with pytest.raises(FloatingPointError):
        programs_of(model, draw_steps(Random(0)))


@torch.inference_mode()
def test_other_position_encodings_use_torch():
    class Own(Rotary):
        pass

    alibi = build(model="transformer", positions="alibi")
    own = build(UserCode(positions=Own), model="transformer", positions="own.py:Own")
    for model in alibi, own:
        assert isinstance(model._reader(model._source([[RESERVED]])), CachedReader)


def test_kernels_serve_only_float32_on_one_thread():
    assert find(build())
    assert not kernels.find_kernels("span", build(), 1, kernels.WIDEST_HEAD + 1)
    assert not find(build().double())
    with torch.autocast("cpu"):
        assert not find(build())
    with computing_on(2):
        assert not find(build())


def test_torch_does_the_work_where_a_kernel_would_lose_a_gradient_or_noise(calls):
    inputs = [[RESERVED]]
    assert build().compiled_greedy(inputs, [1]) is None
    with torch.no_grad():
        assert build().train().compiled_greedy(inputs, [1]) is None
    model = build(model="transformer", dropout=0.1)
    assert isinstance(model._reader(model._source(inputs)), CachedReader)
    with torch.no_grad():
        assert isinstance(model.train()._reader(model._source(inputs)), CachedReader)
    assert not calls


@pytest.mark.parametrize("compiler", [None, "exit 1", "exit 0"])
@torch.inference_mode()
def test_without_a_working_compiler_the_states_are_the_same(tmp_path, monkeypatch, compiler):
    model, inputs = build(), [[5, 6, 5]]
    expected = model.encode(inputs)
    if compiler:
        (tmp_path / "cc").write_text(f"#!/bin/sh\n{compiler}\n")
        (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(kernels, "_compiled", kernels._compiled.__wrapped__)
    assert not find(model)
    assert_close(model.encode(inputs), expected)


def test_a_kernel_is_kept_for_each_shape_and_a_bad_cache_is_passed_over(tmp_path, monkeypatch):
    commands, run, load = [], kernels._run, kernels._compiled.__wrapped__
    monkeypatch.setattr(kernels, "_run", lambda *words: commands.append(words) or run(*words))

    def compiles(cache, width=4):
        monkeypatch.setenv("ITERDEC_CACHE", str(tmp_path / cache))
        commands.clear()
        assert load("softmax", 2, width)
        return any("-o" in one for one in commands)

    assert compiles("good")
    [kept] = (tmp_path / "good" / "kernels").iterdir()
    assert not compiles("good")
    assert compiles("good", width=8)
    (tmp_path / "damaged" / "kernels").mkdir(parents=True)
    (tmp_path / "damaged" / "kernels" / kept.name).write_bytes(b"")
    assert compiles("damaged")
    assert not compiles("damaged")
    (tmp_path / "file").touch()
    assert compiles("file")
