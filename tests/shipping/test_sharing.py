"""An ONNX file holds no row of the file that its run was trained on, unless that is asked for."""

import json
import shutil
from random import Random

import onnx
import pytest

import iterdec

CODES = [f"K{number}" for number in Random(0).sample(range(10**8, 10**9), 40)]
VERBS = ["send", "bill", "ask"]
ROWS = [
    (f"{VERBS[row % 3]} to {code}", f"{code} gets {VERBS[row % 3]}")
    for row, code in enumerate(CODES + CODES[:20])
]


@pytest.fixture(scope="module", params=["span", "transducer"])
def run(request, tmp_path_factory):
    settings = {"tokens": "words", "width": 16, "updates": 40, "warmup": 5, "learning_rate": 0.02}
    settings |= {"layers": 1} if request.param == "span" else {"dropout": 0.0}
    out = tmp_path_factory.mktemp("codes") / "run"
    return iterdec.train(ROWS, out, model=request.param, min_sources=1, quiet=True, **settings)


def test_no_code_is_in_the_file_and_its_words_are_sorted(cli, run, tmp_path):
    path = tmp_path / "m.onnx"
    assert cli("onnx", run.path, "--out", path).status == 0
    content = path.read_bytes()
    assert [code for code in CODES if code.encode() in content] == []
    entries = {one.key: one.value for one in onnx.load(path).metadata_props}
    assert json.loads(entries["vocabulary"])[5:10] == ["ask", "bill", "gets", "send", "to"]
    source, answer = ROWS[0]
    assert cli("predict", path, stdin=source.encode()).out == answer + "\n"


def test_with_rows_the_file_answers_them_as_the_run_does(cli, run, tmp_path):
    path, stdin = tmp_path / "m.onnx", f"{ROWS[0][0]}\nask to K1\n".encode()
    assert "--with-rows puts them in" in cli("onnx", run.path, "--out", path).err
    assert '"known": true' not in cli("predict", path, "--json", stdin=stdin).out
    assert "holds 60 known sources" in cli("onnx", run.path, "--out", path, "--with-rows").err
    for model in run.path, path:
        found = map(json.loads, cli("predict", model, "--json", stdin=stdin).out.splitlines())
        expected = [(ROWS[0][1], True), ("K1 gets ask", False)]
        assert [(one["answer"], one["known"]) for one in found] == expected


def test_a_run_with_no_known_rows_has_none_to_put_in(cli, pcfg_run, tmp_path):
    status, _, err = cli("onnx", pcfg_run, "--out", tmp_path / "m.onnx", "--with-rows")
    assert (status, "has no known rows" in err) == (2, True)


def test_a_run_that_cannot_tell_its_codes_is_refused(cli, run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    (folder / "examples.json.gz").unlink()
    status, _, err = cli("onnx", folder, "--out", tmp_path / "m.onnx")
    assert (status, "train the run again" in err, (tmp_path / "m.onnx").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("send it to {code}.", "{code} gets it"),
        ("what has N{person}", "it has {code}"),
        ("send it to {code}", "it is in class{group}"),
    ],
)
def test_nor_is_a_code_that_answers_change_add_or_pass_over(cli, tmp_path, source, answer):
    people = [{"code": code, "person": at, "group": at // 3} for at, code in enumerate(CODES)]
    rows = [(source.format(**one), answer.format(**one)) for one in people]
    iterdec.train(rows, tmp_path / "run", tokens="words", width=8, updates=1, layers=1, quiet=True)
    assert cli("onnx", tmp_path / "run", "--out", path := tmp_path / "m.onnx").status == 0
    assert [code for code in CODES if code.encode() in path.read_bytes()] == []


COLOURS = [" ".join(Random(row).choices(["red", "tan", "blue"], k=4)) for row in range(30)]
PLAIN = [(one, " ".join(reversed(one.split()))) for one in COLOURS]
PHONES = [(one, " ".join(f"{letter}H" for letter in one.replace(" ", ""))) for one in COLOURS]
BRIEF = {"model": "transducer", "width": 8, "updates": 1, "hold_out": "random", "quiet": True}


@pytest.fixture
def _unchecked(monkeypatch):
    """An untrained model runs on to the limits, so comparing the file with it is slow."""
    monkeypatch.setattr("iterdec.shipping.writing.checked", lambda *_: (0, 0))


def shared(cli, run, word=CODES[0]):
    assert word in (run.path / "vocabulary.json").read_text()
    done = cli("onnx", run.path, "--out", path := run.path.with_suffix(".onnx"))
    assert done.status == 0, done.err
    return path.read_bytes().decode("latin-1")


@pytest.mark.parametrize("model", ["transducer", "tagger"])
def test_nor_one_that_is_written_from_characters(cli, tmp_path, model):
    tokens = {"tokens": "characters", "target_tokens": "words"}
    rows = [*PHONES, ("acct", CODES[0])]
    run = iterdec.train(rows, tmp_path / "run", **tokens, **BRIEF | {"model": model})
    content = shared(cli, run)
    assert (CODES[0] in content, '"rH"' in content) == (False, True)


@pytest.mark.usefixtures("_unchecked")
@pytest.mark.parametrize("word", [CODES[0], "Zebulon"])
def test_nor_a_word_of_a_row_that_was_corrected(cli, tmp_path, word):
    rows = [*PLAIN, ("red red", f"red {word}")]
    old = iterdec.train(rows, tmp_path / "old", tokens="words", **BRIEF)
    new = iterdec.train([("red red",) * 2], tmp_path / "new", start_from=old, updates=1, quiet=True)
    assert word not in shared(cli, new, word)


@pytest.mark.usefixtures("_unchecked")
def test_nor_one_that_only_a_step_has(cli, tmp_path):
    rows = (
        {"source": source, "steps": [f"{code} {answer}", answer]}
        for (source, answer), code in zip(PLAIN, CODES, strict=False)
    )
    (path := tmp_path / "traces.jsonl").write_text("\n".join(map(json.dumps, rows)))
    content = shared(cli, iterdec.train(path, tmp_path / "run", **BRIEF))
    assert [code for code in CODES if code in content] == []


@pytest.mark.parametrize(("added", "status"), [("none", 0), (CODES[0], 2)])
@pytest.mark.usefixtures("_unchecked")
def test_without_its_examples_only_a_run_with_no_codes_is_written(cli, tmp_path, added, status):
    run = iterdec.train([*PLAIN, ("red red", added)], tmp_path / "run", tokens="words", **BRIEF)
    (run.path / "examples.json.gz").unlink()
    assert cli("onnx", run.path, "--out", tmp_path / "m.onnx").status == status


@pytest.mark.usefixtures("_unchecked")
@pytest.mark.parametrize("units", [("characters", "words"), ("words", "characters")])
def test_nor_a_name_that_is_copied_between_characters_and_words(cli, tmp_path, units):
    names = ["Zebulon"] * 3 + ["Eve"] * 27
    rows = [(f"{row} to {name}", f"hello {name}") for row, name in enumerate(names)]
    tokens = {"tokens": units[0], "target_tokens": units[1], "min_sources": 1}
    content = shared(cli, iterdec.train(rows, tmp_path / "run", **tokens, **BRIEF), "Zebulon")
    assert ("Zebulon" in content, '"Eve"' in content) == (False, True)


@pytest.mark.usefixtures("_unchecked")
def test_a_rare_source_word_stays_if_steps_write_it(cli, tmp_path):
    sums = [(a, b) for a in range(5, 10) for b in range(5, 10)] + [(a, 0) for a in range(10, 19)]
    rows = ({"source": f"{a} + {b} > 9", "steps": [f"{a + b} > 9", "yes"]} for a, b in sums)
    (path := tmp_path / "traces.jsonl").write_text("\n".join(map(json.dumps, rows)))
    content = shared(cli, iterdec.train(path, tmp_path / "run", **BRIEF), "14")
    assert [number for number in range(12, 17) if f'"{number}"' not in content] == []
