"""Rounding. bfloat16 is tested here by the CPU's autocast, and in tests/cuda by a GPU's."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import iterdec
from iterdec.core.settings import Settings
from iterdec.core.steps import NOT_COPIED
from iterdec.core.vocabulary import STOP
from iterdec.models import blocks
from iterdec.models.arithmetic import computing_on
from iterdec.models.batching import EncodedStep
from iterdec.models.build import build_model
from iterdec.models.user_code import UserCode

STEPS = [
    EncodedStep([5, 6, 7, 8, 9], [5, 6, 9, 9, 8, STOP], [0, 1, 4, 4, 3, NOT_COPIED]),
    EncodedStep([6], [7, STOP], [NOT_COPIED] * 2),
]
MODELS = [
    {"model": "span"},
    {"model": "transformer"},
    {"model": "transformer", "copy_decoder": True, "positions": "rope"},
    {"model": "transformer", "copy_decoder": True, "positions": "absolute", "norm": "post"},
]


@pytest.mark.parametrize("long", [256, 2])
@pytest.mark.parametrize("choices", MODELS)
def test_the_gradient_is_close_to_that_in_float32(choices, long, monkeypatch):
    monkeypatch.setattr(blocks, "LONG", long)
    monkeypatch.setattr(blocks, "BLOCK", 2)
    model = build_model(Settings(width=16, layers=1, **choices), 10, UserCode()).eval()

    def gradient(enabled):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            loss = model.loss(STEPS).sum()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])

    exact, rough = gradient(False), gradient(True)
    assert 0 < (exact - rough).norm() < 0.1 * exact.norm()


def test_an_rnn_refuses_it(tmp_path):
    with pytest.raises(iterdec.InputError, match="float32 only"):
        iterdec.train("cartesian", tmp_path, model="rnn", precision="bfloat16")


def test_the_setting_changes_the_updates_and_not_the_type_of_the_weights(tiny, tmp_path):
    def weights(precision):
        run = iterdec.train("cartesian", tmp_path / precision, precision=precision, **tiny)
        return run._trained.model.network.embedding.weight

    rough = weights("bfloat16")
    assert rough.dtype == torch.float32
    assert not torch.equal(rough, weights("float32"))


@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="this CPU cannot flush")
def test_subnormal_numbers_are_zero_only_while_we_compute():
    def halved():
        return (torch.tensor(torch.finfo().tiny) / 2).item()

    with computing_on(1):
        with computing_on(1):
            assert halved() == 0
        assert halved() == 0
    assert halved() > 0


ON_TWO_THREADS = """
import torch
from iterdec.models.arithmetic import computing_on

def flushed():
    return (torch.full([2**18], torch.finfo().tiny) / 2).view(torch.int32).eq(0).float().mean()

torch.set_num_threads(2)
for _ in range(2):  # Torch starts its worker thread within the first, so the second finds it there.
    with computing_on(2):
        print(flushed().item())
    print(flushed().item())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's interface to OpenMP")
@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="this CPU cannot flush")
def test_worker_threads_flush_with_us_and_not_with_the_caller():
    shares = subprocess.check_output([sys.executable, "-c", ON_TWO_THREADS], text=True)
    assert shares.split() == ["1.0", "0.0", "1.0", "0.0"]


def test_autocast_for_cuda_does_not_reach_the_gru():
    model, seen = build_model(Settings(width=16, layers=1), 10, UserCode()), set()
    model.recurrence.register_forward_pre_hook(
        lambda *_: seen.add(torch.is_autocast_enabled("cuda"))
    )
    torch.set_autocast_enabled("cuda", True)  # `torch.autocast` would decline, without a GPU.
    try:
        model.loss(STEPS)
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert seen == {False}


@pytest.mark.parametrize("allowed", [True, False])
def test_tf32_is_off_only_while_we_compute(allowed, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
    with computing_on(1):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32 == allowed


def test_tf32_is_off_for_a_caller_who_sets_it_by_operator(monkeypatch):
    class Cudnn:
        rnn = SimpleNamespace(fp32_precision="tf32")

        @property
        def allow_tf32(self):
            raise RuntimeError("you have used a mix of the legacy and new APIs")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends, "cudnn", Cudnn())
    with computing_on(1):
        assert Cudnn.rnn.fp32_precision == "ieee"
    assert Cudnn.rnn.fp32_precision == "tf32"
