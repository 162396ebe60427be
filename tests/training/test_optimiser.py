from copy import deepcopy

import pytest
import torch

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.training.optimiser import Optimiser, learning_rate, muon, orthogonalise
from iterdec.training.plan import resolve


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * torch.tensor([1e-3, 1, 1e3])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    inner = left.mT @ orthogonalise(matrices) @ right.mT
    sizes = inner.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(inner, sizes.diag_embed(), atol=1e-4, rtol=0)
    assert 0.6 < sizes.min() <= sizes.max() < 1.3


def test_muon_follows_torchs_own_to_bfloat16_precision():
    torch.manual_seed(0)
    start = torch.randn(8, 16)
    ours, theirs, velocity = start.clone(), start.clone().requires_grad_(), torch.zeros(8, 16)
    reference = torch.optim.Muon([theirs], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        ours.grad = torch.randn(8, 16)
        theirs.grad = ours.grad.clone()
        muon([ours], [velocity], rate=0.01, decay=0.1)
        reference.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_adam_moves_and_saves_as_torchs_own_class_does():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(2))
    theirs = deepcopy(ours)
    ours.hidden_matrices = lambda: [layer.weight for layer in ours]
    optimiser = Optimiser(ours, Settings(optimiser="adam", weight_decay=0.1, clip=0))
    groups = [
        {"params": [layer.bias for layer in theirs], "weight_decay": 0},
        {"params": [layer.weight for layer in theirs], "weight_decay": 0.1},
    ]
    reference = torch.optim.AdamW(groups, 0.01, betas=(0.9, 0.98), eps=1e-9, fused=True)
    for used in 1, 1, 0, 1, 0:  # The other layer has no gradient.
        inputs = torch.randn(3, 4)
        optimiser.update([ours[used](inputs).square().sum()], rate=0.01)
        reference.zero_grad()
        theirs[used](inputs).square().sum().backward()
        reference.step()
    saved = {
        f"adam/{index}/{key}": value
        for index, state in reference.state_dict()["state"].items()
        for key, value in state.items()
    }
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(optimiser.state, saved, rtol=0, atol=0)


def test_a_restored_state_suits_a_transposed_parameter():
    torch.manual_seed(0)
    straight = torch.nn.ParameterList([torch.randn(3, 4).t()])
    straight.hidden_matrices = list
    scales = torch.randn(4, 3)
    first = Optimiser(straight, Settings())
    first.update([(straight[0] * scales).square().sum()], rate=0.1)
    second = Optimiser(resumed := deepcopy(straight), Settings())
    second.restore({name: one.contiguous().clone() for name, one in first.state.items()})
    for model, optimiser in (straight, first), (resumed, second):
        optimiser.update([(model[0] * scales).square().sum()], rate=0.1)
    assert torch.equal(straight[0], resumed[0])


def test_the_linear_schedule_rises_stays_and_falls():
    settings = Settings(learning_rate=1, warmup=9)
    rates = [learning_rate(settings, done, done / 100) for done in (0, 9, 50, 75, 99)]
    assert rates == pytest.approx([0.1, 1, 1, 0.5, 0.02])


@pytest.mark.parametrize(("schedule", "usual"), [("flat", 1), ("inverse-sqrt", 0.5)])
def test_a_cooldown_takes_the_rate_to_zero(schedule, usual):
    settings = Settings(learning_rate=1, warmup=1, schedule=schedule, cooldown=0.2)
    rates = [learning_rate(settings, 3, spent) for spent in (0.5, 0.8, 0.9, 1)]
    assert rates == pytest.approx([usual, usual, usual / 2, 0])


def test_a_cooldown_is_refused_with_a_schedule_that_falls_by_itself():
    with pytest.raises(InputError, match="a cooldown needs --schedule flat"):
        resolve("cartesian", "fast", {"cooldown": 0.1})


@pytest.mark.parametrize("update", [1, 2000, 4000, 16_000])
def test_the_papers_schedule(update):
    _, settings = resolve("cartesian", "paper", {})
    expected = 0.0625 * min(1, update / 4000) / max(update, 4000) ** 0.5
    assert learning_rate(settings, update - 1, 0.9) == pytest.approx(expected)
