"""Any model family that takes steps, with any scheme and any search."""

from dataclasses import replace
from itertools import product

import pytest
import torch

from iterdec.core.settings import Settings
from iterdec.core.steps import Example, tokenise
from iterdec.core.vocabulary import HALT, RESERVED, STOP, Vocabulary
from iterdec.loop.options import GREEDY, Options
from iterdec.loop.predictor import Predictor
from iterdec.models.batching import EncodedStep, StepTable
from iterdec.models.build import build_model
from iterdec.models.families import FAMILIES
from iterdec.models.families.family import check_one_step
from iterdec.models.search.beam import beam_search
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.user_code import UserCode
from iterdec.tasks import TASKS

EXAMPLES = {
    "pcfg/random": ("reverse echo A1 B2", "B2 B2 A1"),
    "cartesian": ("1 2 [SEP] a", "1 a [SEP] 2 a"),
    "addition": ("7 + 5", "1 2"),
    "cfq/mcd1": ("Did M0 edit M1", "SELECT count ( * ) WHERE { M0 film.editor.film M1 }"),
    "scan/simple": ("jump twice", "I_JUMP I_JUMP"),
    "cogs": ("Ann ran", "run . agent ( x _ 1 , Ann )"),
}
WITH_STEPS = [name for name, one in FAMILIES.items() if one.check is not check_one_step]
SMALL = Settings(width=16, feed_forward=16, layers=1, attention_noise=0.0)


def test_every_scheme_is_covered():
    schemes = {scheme for task in TASKS.values() for scheme in task.schemes}
    assert schemes == {scheme for name in EXAMPLES for scheme in TASKS[name].schemes}


@pytest.mark.parametrize("family", WITH_STEPS)
@pytest.mark.parametrize(
    ("task", "name"), [(task, name) for task in EXAMPLES for name in TASKS[task].schemes]
)
def test_a_model_learns_an_examples_steps_and_each_search_finds_its_answer(family, task, name):
    example, scheme = Example(*map(tokenise, EXAMPLES[task])), TASKS[task].scheme(name)
    gold = scheme.gold_steps(example)
    vocabulary = Vocabulary(word for step in gold for word in step.input + step.output)
    table = StepTable(gold, vocabulary)
    steps = [table[index] for index in range(len(table))]
    torch.manual_seed(0)
    model = build_model(SMALL.changed({"model": family}), len(vocabulary), UserCode())
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02, fused=True)
    for _ in range(300):
        loss = model.loss(steps).sum()
        if loss < 0.6:  # The gold trace then has over half of the probability.
            break
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    predictor = Predictor(NetworkStepModel(model.eval(), vocabulary), scheme.feedback)
    for search in GREEDY, Options(3), Options(3, across_steps=True):
        [trace] = predictor.trace([example.source], replace(search, max_steps=8, max_length=48))
        assert trace.answer == example.answer
        assert len(trace.steps) == len(gold)


@pytest.mark.parametrize(
    "choices",
    [
        {"model": "transformer", "radius": 1},
        {"model": "transformer", "copy_decoder": True, "positions": "rope"},
        {"model": "rnn", "cell": "lstm", "attention": "bahdanau"},
        {"model": "rnn"},
    ],
)
@torch.inference_mode()
def test_a_wide_beam_ranks_every_output_as_the_loss_does(choices):
    words, unseen = [RESERVED, RESERVED + 1], RESERVED + 2
    model = build_model(SMALL.changed(choices), unseen, UserCode()).eval()
    source = [RESERVED, unseen]
    words += [unseen] * choices.get("copy_decoder", False)
    outputs = [
        [*ids, end]
        for size in range(4)
        for ids in product(words, repeat=size)
        for end in (STOP, HALT)
    ]
    scores = -model.loss([EncodedStep(source, output, []) for output in outputs])
    [found] = beam_search(model.start([source]), [3], 256, 256)
    complete = [one for one in found if one.complete]
    assert sorted(one.ids for one in complete) == sorted(outputs)
    expected = [scores[outputs.index(one.ids)].item() for one in complete]
    assert [one.score for one in complete] == pytest.approx(expected, abs=1e-4)
    assert expected == pytest.approx(sorted(expected, reverse=True), abs=1e-4)
