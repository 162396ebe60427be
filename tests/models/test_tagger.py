import math
from collections import Counter
from itertools import product
from random import Random

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import iterdec
from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Settings
from iterdec.core.steps import END, NOT_COPIED, Step
from iterdec.loop.options import Search
from iterdec.loop.step_model import StepRequest
from iterdec.models.batching import StepTable
from iterdec.models.build import build_model
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.tagger import alignment, labels, ngrams
from iterdec.models.tagger.model import WAYS, likeliest
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.training.checkpoints import read_checkpoint
from iterdec.training.dataset import prepare
from iterdec.training.plan import plan

RNG = Random(0)
WORDS = list({"".join(RNG.choices("abcehsx", k=RNG.randint(2, 9))): 0 for _ in range(4500)})
QUICK = {"model": "tagger", "tokens": "characters", "width": 16, "warmup": 5, "quiet": True}
QUICK |= {"learning_rate": 0.03, "dropout": 0.0, "batch_tokens": 256}


def respelled(word):
    return word.replace("h", "").replace("x", "ks").replace("ce", "se")


ROWS = [(word, respelled(word)) for word in WORDS[:400]]


def step(source, answer):
    return Step(tuple(source), (*answer, END), (NOT_COPIED,) * (len(answer) + 1))


def studied(rows):
    vocabulary = KindsVocabulary("".join(source + answer for source, answer in rows))
    table = StepTable([step(*row) for row in rows], vocabulary)
    network = build_model(Settings(model="tagger", width=8), len(vocabulary), UserCode())
    network.study(table)
    return network.eval(), table


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return iterdec.train(ROWS, tmp_path_factory.mktemp("tagger") / "run", updates=80, **QUICK)


def test_the_best_path_is_the_best_of_all_ways_to_cut_the_output():
    rng = np.random.default_rng(0)
    scores = rng.integers(-5 * 64, 5 * 64, 2**alignment.BITS).astype(np.float32) / 64
    inputs, outputs = (rng.integers(5, 9, (20, size)) for size in (4, 6))
    for one, other in zip(inputs, outputs, strict=True):
        one[rng.integers(1, 5) :] = other[rng.integers(0, 7) :] = 0

    def total(words, output, lengths):
        gains = []
        for word, end, length in zip(words, np.cumsum(lengths), lengths, strict=False):
            stretch = output[end - length : end]
            [slot] = alignment.Stretches(word[None, None], stretch[None]).best(scores).slots
            new = 0 if [*stretch] == [word] else alignment.NEW[length].item()
            gains.append(max(scores[slot], new))
        return sum(gains)

    found = alignment.Stretches(inputs, outputs).best(scores).lengths
    for words, output, lengths in zip(inputs, outputs, found, strict=True):
        words, size = words[words > 0], np.count_nonzero(output)
        ways = [one for one in product(range(size + 1), repeat=len(words)) if sum(one) == size]
        assert total(words, output, lengths) == max(total(words, output, one) for one in ways)


def test_labels_spell_their_rows_and_are_few():
    network, table = studied([*ROWS, ("Ab", "aB"), ("Ba", "bA"), ("a", "b" * 7)])
    pairs = labels.Pairs(list(table))
    codes = network.labels[network.labelled(pairs)]
    written = labels.written(codes, torch.from_numpy(pairs.inputs)).flatten(1).tolist()
    spelled, wanted = ([[*filter(None, row)] for row in one] for one in (written, pairs.outputs))
    assert spelled[:-1] == wanted[:-1]
    assert spelled[-1] == [labels.OTHER]
    assert len(network.labels) == 6  # Other, nothing, a copy, its other case, "ks" and "s".


def kneser_ney(rows):
    """The log-probability of a row, for a model that keeps every n-gram."""
    counts = Counter(
        row[start : start + size]
        for row in rows
        for size in range(1, ngrams.ORDER + 1)
        for start in range(len(row) - size + 1)
    )
    leads = Counter(gram[1:] for gram in counts)
    used = {gram: leads[gram] or count for gram, count in counts.items()}
    discounts = {}
    for size in range(1, ngrams.ORDER + 1):
        own = {gram: count for gram, count in used.items() if len(gram) == size}
        discounts |= zip(own, ngrams._discounts(np.array([*own.values()])), strict=True)

    def chance(context, last):
        shorter = chance(context[1:], last) if context else 1 / leads[()]
        after = [gram for gram in used if gram[:-1] == context]
        if not after:
            return shorter
        own = used.get((*context, last), 0) - discounts.get((*context, last), 0)
        return (own + sum(map(discounts.get, after)) * shorter) / sum(map(used.get, after))

    return lambda row: sum(
        math.log(chance(row[:end][1 - ngrams.ORDER :], row[end])) for end in range(1, len(row))
    )


def test_the_table_ranks_rows_as_kneser_ney_does_in_both_directions():
    rng = Random(1)

    def row(size):
        return (ngrams.OPENING, *rng.choices([4, 5, 6], k=size), ngrams.CLOSING)

    rows = [row(rng.randint(1, 8)) for _ in range(50)]
    sources = np.repeat(np.arange(len(rows)), [*map(len, rows)])
    orders = ngrams.count(np.concatenate(rows), sources)
    table = torch.from_numpy(ngrams.tabled(*ngrams.terms_of(orders, to_share=False)))
    forwards, backwards = kneser_ney(rows), kneser_ney([one[::-1] for one in rows])
    asked = [row(7) for _ in range(12)] + [one for one in rows if len(one) == 9]
    wanted = np.array([forwards(one) + backwards(one[::-1]) for one in asked]) / 2
    found = ngrams.scores_of(torch.tensor(asked), table).numpy()
    assert wanted.std() > 1
    assert found - found[0] == pytest.approx(wanted - wanted[0], abs=0.15)


def test_the_table_holds_every_term_and_nothing_else():
    numbers = np.arange(4, 5004)
    terms = np.random.default_rng(0).integers(-300, 600, len(numbers)) / ngrams.SCALE
    table = torch.from_numpy(ngrams.tabled(numbers * ngrams.FACTORS[0], terms))
    found = ngrams.scores_of(torch.arange(4, 10_004)[:, None], table).tolist()
    assert found == [*terms, *[0] * 5000]


def test_of_what_one_source_has_only_short_pieces_with_shared_ends_are_safe():
    def hashes(*rows):
        rows = [(source, (ngrams.OPENING, *row, ngrams.CLOSING)) for source, row in rows]
        sources = [source for source, row in rows for _ in row]
        orders = ngrams.count(np.concatenate([row for _, row in rows]), np.array(sources))
        return set(ngrams.terms_of(orders, to_share=True)[0])

    def is_in(found, gram):
        return gram[::-1] @ ngrams.FACTORS[: len(gram)] in found

    code, others = np.arange(10, 16), [(source, range(15, 9, -1)) for source in (1, 2)]
    alone = hashes(*others, (3, code), (3, code))
    assert [is_in(alone, code[:size]) for size in (2, 3, 4)] == [True, False, False]
    assert is_in(hashes(*others, (3, code), (4, code)), code)
    others += [(source, part) for source in (4, 5) for part in (code[:4], code[1:5])]
    assert not is_in(hashes(*others, (3, code)), code[:5])


def test_the_offered_labellings_are_the_likeliest():
    log_probs = (3 * torch.randn(40, 4, 5, generator=torch.manual_seed(0))).log_softmax(-1)
    present = torch.arange(4) < torch.arange(40)[:, None] % 4 + 1
    labellings, scores = likeliest(log_probs, present)
    for own, size, offered, found in zip(
        log_probs, present.sum(1), labellings, scores, strict=True
    ):
        every = {
            way: own[range(size), way].sum().item() for way in product(range(5), repeat=int(size))
        }
        ways = [tuple(one[:size].tolist()) for one in offered[: len(every)]]
        assert found[: len(ways)].tolist() == pytest.approx([*map(every.get, ways)], abs=1e-4)
        assert ways == sorted(every, key=every.get, reverse=True)[:WAYS]


def test_scores_agree_between_search_loss_and_batches():
    network, table = studied(ROWS)
    model = NetworkStepModel(network, table.vocabulary)
    requests = [StepRequest(tuple(word), 99) for word in ("x", "sexhé", "Abacxsh")]
    found = model.propose(requests, Search(beam=WAYS, across_steps=True))
    for request, own in zip(requests, found, strict=True):
        scores = [one.step.score for one in own]
        assert 0 < sum(map(math.exp, scores)) <= 1 + 1e-5
        steps = [step(request.input, one.step.output[:-1]) for one in own]
        assert model.score(steps) == pytest.approx(scores, abs=1e-3)
        [[alone]] = model.propose([request], Search(beam=WAYS))
        assert alone.step.score == pytest.approx(scores[0], abs=1e-3)
    assert all(map(math.isfinite, model.score([step("x", "aaaa"), step("x", "a" * 9)])))


def test_a_long_row_is_scored_without_aligning_it(monkeypatch):
    network, table = studied(ROWS)
    model = NetworkStepModel(network, table.vocabulary)
    [[found]] = model.propose([StepRequest(("a", "x") * 200, 9999)], Search())
    monkeypatch.delattr(alignment.Stretches, "best")
    steps = [step(found.step.input, one) for one in (found.step.output[:-1], "b")]
    offered, other = model.score(steps)
    assert other < found.step.score <= offered + 1e-2


def test_rows_too_short_for_the_longest_ngrams_and_empty_answers():
    network, table = studied([("a", "b"), ("a", "b"), ("c", ""), ("c", "")])
    assert network.loss(list(table)).isfinite().all()


def test_it_learns_and_copies_what_it_never_saw(run):
    words = [*WORDS[-5:], "ab7Ж x", "hexabce" * 100]
    assert run.predict(words) == [*map(respelled, words)]
    assert [run.trace("axe", max_length=most).status for most in (3, 4)] == ["truncated", "halted"]


def test_its_onnx_file_answers_alike(cli, run, tmp_path):
    file = tmp_path / "model.onnx"
    assert cli("onnx", run.path, "--out", file, "--with-rows").status == 0
    words = [*WORDS[-20:], "h", "", "Xa龘 É7", "hexabce" * 100]
    out = cli("predict", file, stdin="\n".join(words).encode()).out
    assert out.splitlines() == run.predict(words)


def test_its_onnx_file_leaves_out_rare_codes_and_what_single_rows_taught(cli, tmp_path):
    rows = [(" ".join(source), " ".join(answer)) for source, answer in ROWS]
    rows += [("a q", "a C4711"), ("b q", "b C4711"), *[("z", "e e b a s")] * 9]
    settings = QUICK | {"tokens": "words", "hold_out": "none", "updates": 60, "grouped": False}
    run, file = iterdec.train(rows, tmp_path / "run", **settings), tmp_path / "model.onnx"
    assert cli("onnx", run.path, "--out", file).status == 0
    weights, content = read_checkpoint(RunFolder(run.path), "best").weights, file.read_bytes()
    tables = (weights[name].numpy().tobytes() for name in ("ngrams", "safe_ngrams"))
    assert [one in content for one in (b"C4711", *tables)] == [False, False, True]
    assert cli("predict", file, stdin=b"x a Bob h e").out == "k s a Bob e\n"
    graph = onnx.load(file).graph
    tables = (onnx.numpy_helper.to_array(one) for one in graph.initializer)
    [spelled] = (one for one in tables if one.shape == weights["labels"].shape)
    longest = (np.count_nonzero(one, 1).max() for one in (weights["labels"].numpy(), spelled))
    assert [*longest] == [5, 2]
    session = onnxruntime.InferenceSession(file)
    assert not session.run(["halted"], {"source": np.array([], np.int64)})[0]


def test_it_resumes_exactly(run, tmp_path):
    iterdec.train(ROWS, tmp_path / "run", updates=20, **QUICK)
    iterdec.train(ROWS, tmp_path / "run", updates=80, resume=True, quiet=True)
    weights = (
        read_checkpoint(RunFolder(one), "last").weights for one in (run.path, tmp_path / "run")
    )
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_run_that_starts_from_it_learns_new_labels_and_keeps_the_old(run, tmp_path):
    rows = [(f"{word}q", respelled(word) + "kw") for word in WORDS[400:430]]
    new = iterdec.train(rows, tmp_path / "run", start_from=run, quiet=True)
    assert new.predict(["saxq", "hexace"]) == ["sakskw", "eksase"]


def test_it_is_a_candidate_for_many_different_rows_and_thins_their_repeats():
    def taggers(rows):
        return [
            one for one in plan(rows, {"tokens": "characters"}) if one.settings.model == "tagger"
        ]

    many = [(word, respelled(word)) for word in WORDS]
    assert not taggers(ROWS * 10)
    [once], [often] = taggers(many), taggers(many * 7)
    assert once.settings == often.settings
    steps = [len(prepare(one.task, one.settings).steps) for one in (once, often)]
    assert steps[1] == 3 * steps[0]
    assert plan(many, {"scheme": "discovered"})
    assert plan(many, {"model": "tagger", "schedule": "linear"})[0].settings.cooldown == 0


def test_it_refuses_several_steps(tmp_path):
    with pytest.raises(iterdec.InputError, match="one step; pass --scheme direct"):
        iterdec.train("addition", tmp_path / "run", model="tagger")
