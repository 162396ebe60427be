"""What a run, its ONNX file and the documented clients make of columns, tags and letter case."""

import json
import os
import re
import runpy
import shutil
import subprocess
from contextlib import chdir
from functools import cache
from pathlib import Path
from random import Random

import pytest

import iterdec
from iterdec.cli import main

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests" / "runs" / "release-2"
RNG = Random(0)
WORDS = ["".join(RNG.choices("abdgiku", k=RNG.randint(2, 6))) for _ in range(80)]
PHONES = {"A": "AA1", "I": "IY1", "U": "UW1"}
FORMS = {"N;NOM(SG)": "", "N;NOM(PL)": "k", "N;ABL(SG;PSS(1,SG))": "md"}

# Each answer is the source up to its full stop, so a model would copy a tab that came before one.
STOPPED = [(word + ".", other, "V", word) for word, other in zip(WORDS, WORDS[::-1], strict=True)]
COLUMNS = {"source_column": (1, 2), "feature_column": 3, "tokens": "characters"}
ACROSS = ["ab\tdi.\tV", "kug\ta.\tV", "bid\tgu\tV", "a\tb\tV", "da\tki\tNEW;V", "\t\tV"]
SOUNDS = [(word.upper(), " ".join(PHONES.get(c, c) for c in word.upper())) for word in WORDS]
UNITS = {"tokens": "characters", "target_tokens": "words"}
TAGGED = [(word, tags, word + end) for word in WORDS[:30] for tags, end in FORMS.items()]
TAGS = ["N;NOM(PL)", "N;ABL(PSS(1,SG);SG)", "N|DAT(PL); $(", " N ;ABL( SG ;PSS(1,,SG)x);A,B()"]
SPAN = {"model": "span", "layers": 1}
TRANSDUCER = {"model": "transducer", "dropout": 0.0}
TAGGER = {"model": "tagger", "dropout": 0.0}

KINDS = {  # The rows, the settings, and lines to answer.
    "words": (
        [(" ".join(word), " ".join(word[1:])) for word in WORDS],
        {**SPAN, "tokens": "words"},
        [" a  b\u00a0d ", "k new\x85e\u0301 \ufeff", ""],
    ),
    "characters": (
        [(word, word + "s") for word in WORDS],
        {**TRANSDUCER, "tokens": "characters"},
        ["Ab d", "e\u0301\U0001f600;(b)", "a\tb"],
    ),
    "span-columns": (STOPPED, {**COLUMNS, **SPAN}, ACROSS),
    "transducer-columns": (STOPPED, {**COLUMNS, **TRANSDUCER}, ACROSS),
    "transformer-columns": (
        STOPPED,
        {**COLUMNS, "model": "transformer", "copy_decoder": True, "layers": 1},
        ACROSS,
    ),
    "span-sounds": (SOUNDS, {**UNITS, **SPAN}, ["gabu", "DIK7Z"]),
    "transducer-sounds": (SOUNDS, {**UNITS, **TRANSDUCER}, ["gabu", "DIK7Z"]),
    "tagger-columns": (STOPPED, {**COLUMNS, **TAGGER}, ACROSS),
    "tagger-sounds": (SOUNDS, {**UNITS, **TAGGER}, ["gabu", "DIK7Z"]),
    "decomposed": (
        [(word + "é한", word + "è") for word in WORDS],
        {**TRANSDUCER, "tokens": "characters", "decompose": True},
        ["bagé한", "bage\u0301하", "dèk"],
    ),
    "tags": (
        TAGGED,
        {**TRANSDUCER, "tokens": "characters", "feature_column": 2},
        [f"bagi\t{tags}" for tags in TAGS],
    ),
}
SHIPPED = [kind for kind in KINDS if "transformer" not in kind]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def train(kind):
        rows, settings, _ = KINDS[kind]
        quick = {"width": 16, "updates": 50, "warmup": 5, "learning_rate": 0.02, "quiet": True}
        out = tmp_path_factory.mktemp(kind) / "run"
        return iterdec.train(rows, out, batch_tokens=128, **quick, **settings)

    return train


@pytest.fixture(scope="module")
def shipped(trained):
    @cache
    def ship(kind):
        path = trained(kind).path.with_name("model.onnx")
        assert main(["onnx", str(trained(kind).path), "--out", str(path)]) == 0
        return path

    return ship


def predicted(cli, model, lines, *flags):
    stdin = "".join(line + "\n" for line in lines).encode()
    status, out, err = cli("predict", model, "--json", *flags, stdin=stdin)
    assert status == 0, err
    return [json.loads(line) for line in out.splitlines()], err


def answers(cli, model, lines):
    return [one["answer"] for one in predicted(cli, model, lines)[0]]


@pytest.mark.parametrize("family", ["span", "transducer", "tagger", "transformer"])
def test_no_answer_holds_a_separator_or_a_tag(cli, trained, shipped, family):
    run = trained(kind := f"{family}-columns")
    traces = [run.trace(line, max_length=20) for line in ACROSS]
    traces += [one for found in run.nbest(ACROSS, 8, max_length=4) for one in found]
    written = "".join(token for one in traces for step in one.steps for token in step.output)
    assert ("a" in written, "\t" in written) == (True, False)
    if kind in SHIPPED:
        assert answers(cli, shipped(kind), ACROSS) == run.predict(ACROSS)


def test_a_tab_that_training_answers_hold_can_be_written(tmp_path):
    rows = [{"one": word, "two": "k", "target": f"{word}\tk"} for word in WORDS]
    settings = {"source_column": ("one", "two"), "tokens": "characters", "width": 16, **SPAN}
    run = iterdec.train(rows, tmp_path / "run", updates=40, warmup=2, quiet=True, **settings)
    assert run.predict(["bag\tk"]) == ["bag\tk"]


@pytest.mark.parametrize("family", ["span", "transducer", "tagger"])
def test_sounds_are_those_of_training_whatever_the_letters(cli, trained, shipped, family):
    kind = f"{family}-sounds"
    for model in trained(kind).path, shipped(kind):
        [small, capital, new], _ = predicted(cli, model, ["gabu", "GABU", "DIK7Z"])
        assert (small["answer"], small["score"]) == (
            capital["answer"],
            pytest.approx(capital["score"], abs=1e-4),
        )
        assert set(f"{small['answer']} {new['answer']}".split()) <= {*"BDGK", *PHONES.values()}
        assert small["answer"].startswith("G")


def test_answers_that_copy_keep_letters_that_training_never_had(trained):
    assert trained("characters").predict(["bazi"]) == ["bazis"]


@pytest.mark.parametrize("name", ["tags", "tags.onnx"])
def test_an_unseen_tag_is_named_once_and_its_guess_is_unsure(cli, name):
    lines = ["tumi\tN;NOM(PL)", "tumi\tN;FUT;NOM(PL)", "bokal\tFUT"]
    found, err = predicted(cli, SAVED / name, lines)
    assert [one["status"] for one in found] == ["halted", "unsure", "unsure"]
    assert (found[1]["answer"], found[1]["confidence"]) == (found[0]["answer"], 0)
    assert (len(err.splitlines()), "'FUT'" in err, bool(found[1]["reliability"])) == (
        1,
        True,
        False,
    )
    found, _ = predicted(cli, SAVED / name, lines, "--min-confidence", 1e-9)
    assert [bool(one["answer"]) for one in found] == [True, False, False]


@pytest.mark.parametrize("family", ["span", "transducer", "transformer"])
def test_python_is_told_of_an_unseen_tag_and_scores_its_guess(trained, family, capsys):
    run = iterdec.load(trained(f"{family}-columns").path)
    tag = family.upper()  # Each is named once in a process.
    [result] = run.results([line := f"bag.\tki\tV;{tag}"])
    assert (result.status, result.reliability, run.nbest([line])[0][0].status) == (
        "unsure",
        0,
        "unsure",
    )
    assert capsys.readouterr().err.count(f"'{tag}'") == 1
    [score] = run.evaluate([(*line.split("\t"), result.answer)]).tests.values()
    assert (score.correct, capsys.readouterr().err.count(f"tag '{tag}'")) == (1, 1)
    [score] = run.evaluate([(*line.split("\t"), "wrong")]).tests.values()
    assert [one.status for one in score.failures] == ["unsure"]


def test_the_order_inside_brackets_does_not_matter(cli, trained, shipped):
    lines = ["bagi\tN;ABL(SG;PSS(1,SG))", "bagi\tN;ABL(PSS(SG,1);SG)", "bagi\tN;DAT(PL)"]
    for model in trained("tags").path, shipped("tags"):
        found, err = predicted(cli, model, lines)
        assert [(one["answer"], one["status"]) for one in found[:2]] == [("bagimd", "halted")] * 2
        assert (found[2]["status"], re.findall("'(.*)'", err)) == ("unsure", ["DAT(PL)"])
    out = cli("trace", trained("tags").path, lines[2]).out
    assert ("N;DAT(PL)\n" in out, out.splitlines()[-1].split()[0]) == (True, "guess")


def test_a_run_answers_alike_without_its_examples(trained, tmp_path):
    folder = shutil.copytree(trained("transducer-sounds").path, tmp_path / "run")
    (folder / "examples.json.gz").unlink()
    assert iterdec.load(folder).predict(["gabu"]) == trained("transducer-sounds").predict(["GABU"])


def test_the_transducer_gives_up_at_once_on_a_long_source(cli, trained, shipped):
    for model in trained("characters").path, shipped("characters"):
        [long, short], err = predicted(cli, model, ["a" * 1025, "bagi"])
        assert (long["status"], short["answer"]) == ("truncated", "bagis")
        assert "at most 1,024 tokens" in err
    assert python_client(shipped("characters"), ["a" * 8192]) == [""]


def python_client(path, lines):
    with chdir(path.parent):
        names = runpy.run_path(str(ROOT / "examples" / "client.py"))
    return [names["answer"](line) or "" for line in lines]


def node_client(path, lines):
    path.with_name("node_modules").symlink_to(NODE_MODULES)
    client = shutil.copy(ROOT / "examples" / "client.mjs", path.parent)
    out = subprocess.run(["node", client, path, *lines], capture_output=True, check=True).stdout
    return ["" if line == "null" else line for line in out.decode().split("\n")[:-1]]


NODE_MODULES = shutil.which("node") and os.environ.get("ITERDEC_NODE_MODULES")
"""A `node_modules` folder with the client's two packages."""
NEEDS_NODE = pytest.mark.skipif(not NODE_MODULES, reason="needs node, and ITERDEC_NODE_MODULES")
CLIENTS = [python_client, pytest.param(node_client, marks=NEEDS_NODE)]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("kind", [*SHIPPED, "format-1"])
@pytest.mark.filterwarnings("ignore:training never had")
def test_the_documented_clients_answer_as_predict_does(cli, shipped, tmp_path, client, kind):
    file = SAVED / "tags.onnx" if kind == "format-1" else shipped(kind)
    lines = KINDS.get(kind, KINDS["tags"])[2]
    path = shutil.copy(file, tmp_path / "model.onnx")
    assert client(path, lines) == (expected := answers(cli, path, lines))
    assert any(expected)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    "kind", ["words", "transducer-columns", "span-sounds", "tags", "decomposed"]
)
@pytest.mark.filterwarnings("ignore:training never had")
def test_with_rows_the_clients_give_the_known_answers(cli, trained, tmp_path, client, kind):
    rows, _, others = KINDS[kind]
    # Answers that one update cannot teach, one of them empty.
    lines, wanted = ["\t".join(row[:-1]) for row in rows[2:4]], ["zh \u00e9h", ""]
    corrected = [(*line.split("\t"), one) for line, one in zip(lines, wanted, strict=True)]
    run = iterdec.train(corrected, tmp_path / "run", start_from=trained(kind), updates=1)
    path = tmp_path / "model.onnx"
    assert cli("onnx", run.path, "--out", path, "--with-rows").status == 0
    lines[0] = lines[0].lower() if "sounds" in kind else lines[0]
    lines = [line.replace(" ", "  ").replace("SG;PSS(1,SG)", "PSS(SG,1);SG") for line in lines]
    assert client(path, lines + others) == answers(cli, path, lines + others)
    assert answers(cli, path, lines) == run.predict(lines) == wanted


def test_a_missing_onnx_file_is_named_once(cli, tmp_path):
    assert cli("predict", tmp_path / "missing.onnx").err.count("missing.onnx") == 1
