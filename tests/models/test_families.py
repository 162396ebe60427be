"""A new family is one file and one row of the table. This file is that of a toy."""

import sys

import pytest
import torch
from torch import nn

import iterdec
from iterdec.models.families import FAMILIES
from iterdec.models.families.family import Family
from iterdec.runs.folder import RunFolder
from iterdec.training.checkpoints import read_checkpoint
from iterdec.training.plan import plan


class Bag(iterdec.TokenModel):
    def __init__(self, settings, vocabulary, code):
        super().__init__(vocabulary)
        self.words = nn.Embedding(vocabulary, settings.width, padding_idx=0)
        self.logits = nn.Linear(settings.width, vocabulary)

    def forward(self, source, prefix):
        return self.logits(self.words(source).sum(1, keepdim=True) + 4 * self.words(prefix))


TOY = Family(
    "toy:Bag",
    defaults={"width": 24, "optimiser": "adam", "learning_rate": 0.1, "warmup": 0},
    promise=lambda pairs: all(len(one.answer) == 1 for one in pairs.examples),
    for_pairs=lambda pairs: {"batch_tokens": 2 * len(pairs.examples)},
)
LETTERS = "abcdefgh"
ROWS = [(f"{a} {b} {c}", c.upper()) for a in LETTERS for b in LETTERS for c in "xy"]


@pytest.fixture(autouse=True)
def _row(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy", type(sys)("toy"))
    sys.modules["toy"].Bag = Bag
    monkeypatch.setitem(FAMILIES, "toy", TOY)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)  # Another process would lack the row.


def test_it_is_a_candidate_with_its_own_settings():
    [toy] = (one for one in plan(ROWS, {"seed": 3}) if one.settings.model == "toy")
    assert (toy.settings.width, toy.settings.batch_tokens, toy.settings.seed) == (24, 256, 3)
    origins = [toy.origins.get(name) for name in ("width", "batch_tokens", "seed", "clip")]
    assert origins == ["family", "pairs", "user", None]


def test_it_trains_resumes_ensembles_and_is_scored(tmp_path):
    settings = {"model": "toy", "ensemble": 2, "quiet": True}
    iterdec.train(ROWS, tmp_path / "straight", updates=60, **settings)
    iterdec.train(ROWS, tmp_path / "resumed", updates=20, **settings)
    run = iterdec.train(ROWS, tmp_path / "resumed", updates=60, resume=True, quiet=True)
    straight, resumed = (
        [read_checkpoint(RunFolder(one.parent), "last").weights for one in sorted(found)]
        for found in (tmp_path.glob(f"{name}/**/run.json") for name in ("straight", "resumed"))
    )
    assert len(straight) == 2
    torch.testing.assert_close(straight, resumed, atol=0, rtol=0)
    evaluation = run.evaluate(max_length=4)
    assert (evaluation.origin.model, evaluation.origin.ensemble) == ("toy", 2)
    assert evaluation.tests["test"].exact_match == 1
