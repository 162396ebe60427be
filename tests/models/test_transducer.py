import math
from functools import cache
from random import Random

import pytest
import torch

from iterdec.core.kinds import CAPITAL, PLACES, KindsVocabulary
from iterdec.core.settings import Settings
from iterdec.core.steps import END, NOT_COPIED, Step
from iterdec.core.vocabulary import START, UNKNOWN
from iterdec.loop.options import Search
from iterdec.loop.step_model import StepRequest
from iterdec.models.batching import StepTable
from iterdec.models.build import build_model
from iterdec.models.search.ensemble import Ensemble
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.transducer import model as transducer
from iterdec.models.transducer.network import COPY, FLIP, INSERT, REPLACE, SKIP
from iterdec.models.user_code import UserCode

VOCABULARY = KindsVocabulary(["a", "b", "1", "-", "\tV", "\tPL"])


def network(seed=0):
    settings = Settings(model="transducer", width=8, seed=seed)
    return build_model(settings, len(VOCABULARY), UserCode()).eval()


def step(source, answer):
    return Step(tuple(source), (*answer, END), (NOT_COPIED,) * (len(answer) + 1))


def random_steps(seed, count=12):
    rng = Random(seed)
    for _ in range(count):
        source = rng.choices("abAB1-éÉ", k=rng.randint(1, 5))
        answer = rng.choices([*"abB1", *source, *map(str.swapcase, source)], k=rng.randint(0, 4))
        yield step(source + rng.sample(["\tV", "\tPL", "\tNEW"], rng.randint(0, 2)), answer)


def sum_over_paths(model, encoded):
    """The probability of an output, by following every action from every place."""
    source, output = model.read([encoded.input]), list(encoded.output)
    words, kinds = source.words[0].tolist(), source.kinds[0].tolist()
    written = [id_ % PLACES for id_ in output]

    def match(time, place):
        sizes = range(min(time, place, 4) + 1)
        return max(n for n in sizes if written[time - n : time] == words[place - n : place])

    matches = [[match(time, place) for place in range(len(words))] for time in range(len(output))]
    moves, _ = model.moves(source, torch.tensor([[START, *output[:-1]]]), torch.tensor([matches]))
    p = {name: value[0].double().exp().tolist() for name, value in vars(moves).items()}

    @cache
    def before(time, place):
        if time == len(output):
            return 1
        jumps = sum(chance * acting(time, to) for to, chance in enumerate(p["land"][time]))
        return p["stay"][time][place] * acting(time, place) + p["jump"][time][place] * jumps

    @cache
    def acting(time, place):
        action, word = p["actions"][time][place], written[time]
        capital = output[time] // PLACES == CAPITAL
        emitted = p["words"][time][place][word if word < len(VOCABULARY) else UNKNOWN]
        emitted *= p["cases"][time][place][capital] * (word < len(VOCABULARY) or word not in words)
        total = action[INSERT] * emitted * before(time + 1, place)
        if place + 1 < len(words):
            copy = action[COPY if (kinds[place] == CAPITAL) == capital else FLIP]
            moving_on = action[REPLACE] * emitted + copy * (words[place] == word)
            total += moving_on * before(time + 1, place + 1) + action[SKIP] * acting(
                time, place + 1
            )
        return total

    return before(0, 0)


@pytest.mark.parametrize(("nodes", "in_c"), [(transducer.NODES, "0"), (1, "0"), (1, "1")])
@torch.no_grad()
def test_the_loss_of_a_batch_is_each_outputs_sum_over_all_paths(nodes, in_c, monkeypatch):
    monkeypatch.setenv("ITERDEC_KERNELS", in_c)
    monkeypatch.setattr(transducer, "NODES", nodes)
    model, steps = network(), list(StepTable(random_steps(0), VOCABULARY))
    expected = [-math.log(sum_over_paths(model, one)) for one in steps]
    assert model.loss(steps).tolist() == pytest.approx(expected, abs=1e-4)


def briefly_trained(seed):
    model, steps = (
        network(seed),
        list(StepTable([step(one, one) for one in ("ab", "B1")], VOCABULARY)),
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(12):
        optimiser.zero_grad()
        model.loss(steps).sum().backward()
        optimiser.step()
    return NetworkStepModel(model, VOCABULARY)


REQUESTS = [StepRequest(tuple(source), 12) for source in ("ab", "b-A1", "Ba1b", "a")]


@pytest.mark.parametrize("search", [Search(), Search(beam=3, across_steps=True)])
def test_search_gives_an_output_the_score_that_the_loss_does(search):
    model = briefly_trained(0)
    found = [one.step for own in model.propose(REQUESTS, search) for one in own if one.complete]
    assert len(found) >= len(REQUESTS)
    steps = [step(one.input, one.output[:-1]) for one in found]
    assert [one.score for one in found] == pytest.approx(model.score(steps), abs=1e-3)


def test_an_ensemble_picks_the_offered_output_with_the_highest_mean_probability():
    members = [briefly_trained(seed) for seed in range(3)]
    for request, [best] in zip(
        REQUESTS, Ensemble(members).propose(REQUESTS, Search()), strict=True
    ):
        offered = [member.propose([request], Search())[0][0].step.output for member in members]
        steps = [step(request.input, output[:-1]) for output in offered]
        means = torch.tensor([member.score(steps) for member in members]).exp().mean(0)
        assert best.step.output == offered[means.argmax()]
        assert math.exp(best.step.score) == pytest.approx(means.max().item(), abs=1e-4)


@pytest.mark.parametrize("text", ["aB1-", "Éé", "ßẞİ\u0131iIǅǆǄ", "ΣσςЖж", "日本 \t"])
def test_any_text_comes_back_from_its_ids_whatever_its_case(text):
    unseen = {}
    assert VOCABULARY.decode(VOCABULARY.encode(text, unseen), unseen) == tuple(text)


def test_the_cursors_map_has_a_column_for_each_input_token():
    [one] = StepTable([step([*"ab1", "\tV"], "ab")], VOCABULARY)
    [found] = network().attention_maps(one)
    assert found.weights.shape == (3, 4)
    assert found.weights[0].argmax() == 0
    assert found.weights[:, 3].sum() == 0
