import pytest
import torch
from torch import nn

from iterdec.training.average import Average


def test_a_weight_that_two_layers_share_moves_once():
    layer = nn.Linear(1, 1)
    nn.init.zeros_(layer.weight)
    average = Average(nn.Sequential(layer, layer), span=10)
    nn.init.ones_(layer.weight)
    average.update(1000)
    assert average.model[0].weight.item() == pytest.approx(0.1)


def test_buffers_follow_the_model_and_keep_their_infinities():
    model = nn.Linear(1, 1)
    model.register_buffer("mask", torch.tensor([0, -torch.inf]))
    average = Average(model, span=10)
    model.mask = torch.tensor([1, -torch.inf])
    average.update(1000)
    assert average.model.mask.tolist() == [1, -torch.inf]


def test_whole_numbers_are_copied_and_a_cache_is_left_alone():
    model = nn.Linear(1, 1)
    model.count = nn.Parameter(torch.tensor(1), requires_grad=False)
    model.register_buffer("cache", torch.zeros(2), persistent=False)
    average = Average(model, span=10)
    model.count += 1
    model.cache = torch.zeros(3)
    average.update(1000)
    assert (average.model.count.item(), len(average.model.cache)) == (2, 2)
