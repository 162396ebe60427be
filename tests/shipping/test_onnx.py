"""ONNX files, against the runs and the networks that they were made from."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from random import Random

import onnx
import pytest
import torch

import iterdec
from iterdec.core.alphabet import Alphabet
from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Settings
from iterdec.core.steps import SEP, Feedback, built_in_rule
from iterdec.core.vocabulary import HALT, STOP, Vocabulary
from iterdec.files.pairs import Layout
from iterdec.loop import options
from iterdec.loop.known import Table
from iterdec.loop.predictor import Predictor
from iterdec.models.build import build_model
from iterdec.models.families import FAMILIES
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.user_code import UserCode
from iterdec.shipping import folding, loop, span, writing
from iterdec.shipping.answering import OnnxModel

ROOT = Path(__file__).parents[2]
OLD = ROOT / "tests" / "runs" / "release-1"
SEEN, UNSEEN = ["a", "B", "7", "-", "word", "\tPST"], ["A", "ж", "Ж", "3", "龘", "new", "\tFUT"]
PROGRAMS = ["reverse echo A1 B2", "append A1 , swap_first_last B2 é C3", "copy Q9"]


@pytest.fixture
def short_limits(monkeypatch):
    for module in options, loop:
        for name, value in {"STEPS": 4, "LENGTH": 12, "PER_TOKEN": 1}.items():
            monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(span, "QUERIES", 4)
    monkeypatch.setattr(folding, "PLANES", 0x500)


@torch.no_grad()
def untrained(family, seed):
    """Weights that copy, emit, take several steps, halt and run away."""
    torch.manual_seed(seed)
    vocabulary = (Vocabulary if family == "span" else KindsVocabulary)([*SEEN, SEP])
    settings = Settings(model=family, width=8, layers=2, radius=2, share_layers=seed < 2)
    network = build_model(settings, len(vocabulary), UserCode()).eval()
    for weight in network.parameters():
        weight *= 2.5 if family == "transducer" else 1.5
    if family == "span":
        network.token_logits.bias[[STOP, HALT]] = 3
        network.token_logits.weight[HALT] = network.token_logits.weight[STOP] + torch.randn(8) / 10
    else:
        network.word_logits.bias[[STOP, HALT]] = 1.5
    return NetworkStepModel(network, vocabulary)


@pytest.mark.parametrize("family", ["span", "transducer"])
@pytest.mark.parametrize(
    "feedback",
    [Feedback(), built_in_rule("last"), built_in_rule("all", ("and", "a")), Feedback("all")],
)
@pytest.mark.usefixtures("short_limits")
def test_the_graph_ends_as_the_loop_does_for_any_weights(family, feedback):
    rng, seen = Random(0), []
    for seed in range(6):
        model = untrained(family, seed)
        writer = resolve_name(FAMILIES[family].onnx)
        content = writing.to_onnx(model, writer, feedback, Layout(), Table())
        sources = [tuple(rng.choices(SEEN + UNSEEN[:-1], k=length)) for length in range(12)]
        expected = list(Predictor(model, feedback).trace(sources))
        for ours, theirs in zip(expected, OnnxModel(content).traces(sources), strict=True):
            assert (theirs.status == "halted", theirs.answer) == (
                ours.status == "halted",
                ours.answer,
            )
            assert theirs.confidence == pytest.approx(ours.confidence, rel=1e-3)
        seen += expected
    assert any(one.answer and len(one.steps) > 1 for one in seen)
    assert any(set(one.answer) & set(UNSEEN) for one in seen)
    assert any(one.status not in ("halted", "empty") for one in seen)


@pytest.mark.parametrize("family", ["span", "transducer"])
@pytest.mark.parametrize(
    "alphabet",
    [Alphabet(bars_tab=True), Alphabet(written=("7", "B", "word"), recased={"A": "a", "b": "B"})],
)
@pytest.mark.usefixtures("short_limits")
def test_the_graph_bars_what_search_does_for_any_weights(family, alphabet):
    rng, changed = Random(0), 0
    for seed in range(4):
        free = untrained(family, seed)
        model = replace(free, alphabet=alphabet)
        content = writing.to_onnx(
            model,
            resolve_name(FAMILIES[family].onnx),
            Feedback(),
            Layout(source_column=("one", "two")),
            Table(),
        )
        sources = [("a", *rng.choices([*SEEN, *UNSEEN, "\t", "b"], k=size)) for size in range(10)]
        before, expected = (list(Predictor(m, Feedback()).trace(sources)) for m in (free, model))
        for ours, theirs in zip(expected, OnnxModel(content).traces(sources), strict=True):
            assert all(alphabet.allows(token) for step in ours.steps for token in step.output)
            assert theirs.answer == ours.answer
            assert theirs.confidence == pytest.approx(ours.confidence, rel=1e-3)
        changed += sum(a.answer != b.answer for a, b in zip(before, expected, strict=True))
    assert changed


@pytest.fixture(scope="module")
def shipped(pcfg_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("shipped") / "model.onnx"
    assert iterdec.cli.main(["onnx", str(pcfg_run), "--out", str(path)]) == 0
    return path


def test_the_file_keeps_its_contract(shipped):
    onnx.checker.check_model(model := onnx.load(shipped), full_check=True)
    assert [one.name for one in model.graph.input] == ["source"]
    assert [one.name for one in model.graph.output] == ["answer", "halted", "score"]
    words = json.loads({one.key: one.value for one in model.metadata_props}["vocabulary"])
    assert len(set(words)) == len(words)


def test_predict_answers_as_the_run_does_and_imports_no_torch(shipped, pcfg_run):
    code = "import sys, iterdec.cli as c; c.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "predict", shipped, "--threads", "2"]
    lines = [*PROGRAMS, "", *PROGRAMS]
    done = subprocess.run(command, input="\n".join(lines).encode(), capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == iterdec.load(pcfg_run).predict(lines)


def test_the_python_client_needs_neither_torch_nor_iterdec(shipped, tmp_path):
    shutil.copy(shipped, tmp_path)
    client = (ROOT / "examples" / "client.py").read_text()
    code = f"{client}\nassert not {{'torch', 'iterdec'}} & sys.modules.keys()"
    command = [sys.executable, "-c", code, "reverse echo A1 B2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("B2 B2 A1\n", "")


def test_a_table_with_features_is_answered_alike(cli, tmp_path):
    rows = [f"{stem},{tag},{stem}{end}" for stem in ["ab", "cd", "e"] for tag, end in ("Ps", "Nd")]
    (pairs := tmp_path / "pairs.csv").write_text("\n".join(["lemma,tags,target", *rows]))
    (table := tmp_path / "new.csv").write_text("tags,lemma\nP,ab\nN;NEW,Жe\nP,\n")
    columns = {"source_column": "lemma", "feature_column": "tags", "tokens": "characters"}
    run = iterdec.train(pairs, tmp_path / "run", updates=30, width=16, quiet=True, **columns)
    assert cli("onnx", run.path, "--out", tmp_path / "m.onnx", "--with-rows").status == 0
    for model in "run", "m.onnx":
        cli("predict", tmp_path / model, table, "--out", tmp_path / f"{model}.csv")
    assert (tmp_path / "m.onnx.csv").read_text() == (tmp_path / "run.csv").read_text()
    assert re.search(r"^P,ab,\w", (tmp_path / "run.csv").read_text(), re.M)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("rnn", "its model is rnn"),
        ("transformer", "train --model transducer or tagger or span or cursors"),
        ("cogs", "needs Python code"),
    ],
)
def test_a_run_that_it_cannot_hold_is_refused_with_the_reason(cli, tmp_path, name, reason):
    status, _, err = cli("onnx", OLD / name, "--out", tmp_path / "m.onnx")
    assert (status, reason in err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_file_that_differs_from_its_run_is_not_written(cli, pcfg_run, tmp_path, monkeypatch):
    monkeypatch.setattr(span, "BIAS_SCALE", 7)
    status, _, err = cli("onnx", pcfg_run, "--out", tmp_path / "m.onnx")
    assert (status, "differs from the run" in err, list(tmp_path.iterdir())) == (1, True, [])


def test_a_runtime_that_fails_to_load_is_not_called_missing(shipped, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('built for NumPy 1')")
    command = [sys.executable, "-m", "iterdec", "predict", shipped]
    done = subprocess.run(command, cwd=tmp_path, input="a", capture_output=True, text=True)
    assert (done.returncode, "built for NumPy 1" in done.stderr) == (2, True)
    assert "onnx extra" not in done.stderr


def test_predict_refuses_other_files_and_flags_that_the_file_has_fixed(cli, shipped, tmp_path):
    foreign = onnx.load(shipped)
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    (tmp_path / "cut.onnx").write_bytes(shipped.read_bytes()[:999])
    (table := tmp_path / "table.csv").write_text("source\ncopy A1\n")
    for arguments, reason in (
        ([tmp_path / "foreign.onnx"], "not a model that"),
        ([tmp_path / "cut.onnx"], "damaged"),
        ([tmp_path / "none.onnx"], "none.onnx"),
        ([shipped, "--beam", 2], "greedy search"),
        ([shipped, table, "--out", shipped], "would replace"),
    ):
        status, out, err = cli("predict", *arguments, stdin=b"copy A1\n")
        assert (status, out, reason in err) == (2, "", True), err
