"""Rounding. bfloat16 is tested by the CPU's autocast, as CUDA's takes the same path."""

import pytest
import torch

import iterdec
from iterdec.core.settings import Settings
from iterdec.core.steps import NOT_COPIED
from iterdec.core.vocabulary import STOP
from iterdec.models import blocks
from iterdec.models.batching import EncodedStep
from iterdec.models.build import build_model
from iterdec.models.devices import using_cpu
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
        return run._model.network.embedding.weight

    rough = weights("bfloat16")
    assert rough.dtype == torch.float32
    assert not torch.equal(rough, weights("float32"))


@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="this CPU cannot flush")
def test_subnormal_numbers_are_zero_only_while_we_compute():
    def halved():
        return (torch.tensor(torch.finfo().tiny) / 2).item()

    with using_cpu(1):
        with using_cpu(1):
            assert halved() == 0
        assert halved() == 0
    assert halved() > 0
