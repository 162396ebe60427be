"""Position encodings, against their formulas."""

import cmath
import math
from itertools import product

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import STOP
from iterdec.models.batching import EncodedStep
from iterdec.models.packing import Packing
from iterdec.models.search.greedy import greedy
from iterdec.models.transformer.layers import Attention, additive
from iterdec.models.transformer.model import Transformer
from iterdec.models.transformer.positions import POSITIONS, Positions
from iterdec.models.user_code import UserCode

WIDTH, HEADS, SIZE, RADIUS, LENGTH = 8, 2, 4, 2, 6


class DistanceBias(Positions):
    cross_attention = True

    def __init__(self, width, heads, radius):
        super().__init__(width, heads, radius)
        self.table = nn.Parameter(torch.zeros(heads, 2 * radius + 1))

    def bias(self, queries, query_positions, key_positions):
        distances = query_positions[:, None] - key_positions
        return self.table[:, distances.clamp(-self.radius, self.radius) + self.radius]


class Learned(Positions):
    def __init__(self, width, heads, radius):
        super().__init__(width, heads, radius)
        self.table = nn.Embedding(512, width)

    def embed(self, states, positions):
        return states + self.table(positions.clamp(max=511))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain_score(positions, head, query, key, i, j):
    return query @ key / math.sqrt(SIZE)


def relative_score(positions, head, query, key, i, j):
    r = max(-RADIUS, min(RADIUS, i - j)) + RADIUS
    return (query @ key + query @ positions.keys[r] + positions.biases[r]) / math.sqrt(SIZE)


def rope_score(positions, head, query, key, i, j):
    total = 0
    for k in range(SIZE // 2):
        q, c = (complex(vector[k], vector[k + SIZE // 2]) for vector in (query, key))
        total += (q * c.conjugate() * cmath.exp(1j * (i - j) / 10_000 ** (2 * k / SIZE))).real
    return total / math.sqrt(SIZE)


def alibi_score(positions, head, query, key, i, j):
    return query @ key / math.sqrt(SIZE) - [1 / 16, 1 / 256][head] * abs(i - j)


SCORES = {"none": plain_score, "relative": relative_score, "rope": rope_score, "alibi": alibi_score}


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("name", SCORES)
@torch.no_grad()
def test_attention_matches_the_formula(name, causal):
    positions = POSITIONS[name](WIDTH, HEADS, RADIUS)
    attention = Attention(WIDTH, HEADS, positions, dropout=0)
    states, places = torch.randn(LENGTH, WIDTH), torch.arange(LENGTH)
    queries, keys, values = (
        layer(states).view(LENGTH, HEADS, SIZE)
        for layer in (attention.query, attention.key, attention.value)
    )
    scores = torch.full((HEADS, LENGTH, LENGTH), -torch.inf)
    for head, i, j in product(range(HEADS), range(LENGTH), range(LENGTH)):
        if j <= (i if causal else LENGTH - 2):
            scores[head, i, j] = SCORES[name](
                positions, head, queries[i, head], keys[j, head], i, j
            )
    weights = scores.softmax(-1)
    mixed = torch.cat([weights[head] @ values[:, head] for head in range(HEADS)], dim=-1)

    packing = Packing(torch.ones(1, LENGTH))
    mask = additive(places > places[:, None] if causal else places[None] == LENGTH - 1)
    arguments = states, packing, attention.context(states, packing), mask[None, None]
    assert_close(attention(*arguments), attention.out(mixed))
    assert_close(attention.weights(*arguments)[0], weights.mean(0))


@pytest.mark.parametrize("width", [8, 5])
def test_absolute_positions_match_the_formula(width):
    places = [0, 1, 40]
    expected = [
        [(math.sin, math.cos)[k % 2](at / 10_000 ** (k // 2 * 2 / width)) for k in range(width)]
        for at in places
    ]
    embedded = POSITIONS["absolute"](width, 1, 1).embed(torch.ones(3, width), torch.tensor(places))
    assert_close(embedded, 1 + torch.tensor(expected))


@pytest.mark.parametrize("size", [1, 5])
def test_rope_leaves_an_odd_channel_alone(size):
    vectors = torch.randn(1, 1, 3, size)
    rotated = POSITIONS["rope"](size, 1, 1).rotate(vectors, torch.arange(3))
    assert_close(rotated[..., -1], vectors[..., -1])
    assert_close(rotated.norm(dim=-1), vectors.norm(dim=-1))


@pytest.mark.parametrize(
    ("encoding", "instances"),
    [(DistanceBias, 3), (Learned, 2), (POSITIONS["relative"], 3), (POSITIONS["rope"], 2)],
)
def test_an_encoding_has_an_instance_wherever_it_applies(encoding, instances):
    settings = Settings(width=WIDTH, feed_forward=8, heads=HEADS, layers=1, radius=RADIUS)
    model = Transformer(settings, 10, UserCode(positions=encoding))
    assert sum(isinstance(module, Positions) for module in model.modules()) == instances

    step = EncodedStep([5, 6, 7], [7, 6, 5, STOP], [])
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05, fused=True)
    for _ in range(30):
        optimiser.zero_grad()
        model.loss([step]).backward()
        optimiser.step()
    assert all(value.grad is not None for value in model.parameters())
    with torch.inference_mode():
        [found] = greedy(model.start([step.input]), [5])
        assert found.ids == step.output
        assert found.score == pytest.approx(-model.loss([step]).item(), abs=1e-4)
