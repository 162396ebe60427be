import gzip
import io
import json
import math
import select
import subprocess
import sys
from contextlib import redirect_stderr
from types import SimpleNamespace

import pytest

import iterdec
from iterdec.cli import COMMANDS
from iterdec.cli.answerer import open_answerer
from iterdec.cli.answers import Printer, answer_lines
from iterdec.cli.loading import LoadOptions
from iterdec.core.settings import Settings
from iterdec.loop.options import GREEDY


def test_help_needs_no_torch_and_has_a_flag_for_every_setting():
    code = f"""
import contextlib, sys
from iterdec.cli import main
for command in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert "torch" not in sys.modules
"""
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    flags = out.stdout.replace(",", " ").split()
    for name, setting in Settings.model_fields.items():
        assert f"--{name.replace('_', '-')}" in flags
        assert (f"--no-{name.replace('_', '-')}" in flags) == (setting.annotation is bool)


@pytest.mark.parametrize(
    "name", [name for name, one in Settings.model_fields.items() if one.annotation is bool]
)
def test_a_switch_is_a_choice_both_ways(cli, monkeypatch, name):
    """Even its default must be given, to override a file or what the pairs suggest."""
    chosen, flag = [], name.replace("_", "-")
    monkeypatch.setattr(iterdec, "train", lambda *_, **given: chosen.append(given.get(name)))
    for flags in [], [f"--{flag}"], [f"--no-{flag}"]:
        cli("train", "pairs.tsv", "--out", "run", *flags)
    assert chosen == [None, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "did you mean 'train'"),
        (["train", "pcfg/productivty", "--out", "x"], "did you mean 'pcfg/productivity'"),
        (["train", "cartesian", "--out", "x", "--device", "cuda:99"], "use --device cpu"),
        (["train", "cartesian", "--out", "x", "--resume"], "no run to resume"),
        (["train", "missing.tsv", "--out", "x"], "missing.tsv: no such file"),
        (["steps", "pcfg/random", "append A1 B2"], "'append' needs two arguments"),
        (["steps", "pcfg/random", "revers copy A1"], "misspelt"),
        (["steps", "pcfg/random", "copy" + " A1" * 9000], "limit of 8,192 tokens"),
        (["eval", "missing"], "missing: no such folder"),
        (["predict", "."], "holds no run.json"),
        (["download", "pfcg"], "did you mean 'pcfg'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "cartesian", "--out", "x", "--sed", "1"], "--seed"),
        (["train", "cartesian", "--out", "x", "--seed", "one"], "--seed"),
        (["train", "cartesian"], "--out"),
        (["steps", "pcfg/random", "copy", "A1"], "Unrecognized options: A1"),
        (["eval", "x", "--beam", "0"], "from 1 to 256"),
    ],
)
def test_a_bad_flag_is_named_with_status_2(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert not list(tmp_path.iterdir())


def test_tasks_lists_splits_and_schemes(cli):
    out = cli("tasks").out
    assert "pcfg/systematicity" in out
    assert "token-short (default), token-long, row-short, row-long, direct" in out


def test_a_bad_line_costs_no_other_its_answer_or_its_place(cli, pcfg_run):
    lines = [b"reverse A1 B2", b"", b"\xff", b"copy [END]", b"A1 " * 9000, b"echo A1 B2"]
    status, out, err = cli("predict", pcfg_run, stdin=b"\n".join(lines))
    assert (status, out) == (2, "B2 A1\n\n\n\n\nA1 B2 B2\n")
    assert [f"line {number}:" in err for number in range(1, 7)] == [0, 0, 1, 1, 1, 0]


def test_lines_before_a_broken_stream_get_their_answers(cli, pcfg_run):
    status, out, _ = cli("predict", pcfg_run, stdin=gzip.compress(b"copy A1 B2\n")[:-4])
    assert (status, out) == (2, "A1 B2\n")


class Unread(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


@pytest.mark.parametrize("log", [None, Unread()], ids=["closed", "unread"])
def test_a_lost_log_neither_adds_to_the_answers_nor_ends_them(cli, pcfg_run, log):
    with redirect_stderr(log):
        status, out, _ = cli("predict", pcfg_run, stdin=b"[END]\ncopy A1 B2\n")
    assert (status, out) == (2, "\nA1 B2\n")


def test_predict_as_json(cli, pcfg_run):
    stdin = b"reverse echo A1 B2\n\n[END]\ncopy copy copy A1\n"
    _, out, err = cli("predict", pcfg_run, "--json", "--max-steps", 2, stdin=stdin)
    first, *rest = map(json.loads, out.splitlines())
    assert 0.5 < first.pop("confidence") == pytest.approx(math.exp(first.pop("score")))
    assert first == {
        "source": "reverse echo A1 B2",
        "answer": "B2 B2 A1",
        "status": "halted",
        "steps": ["reverse A1 B2 B2", "B2 B2 A1"],
        "reliability": None,
        "unfamiliar": None,
        "known": False,
    }
    assert [line["status"] for line in rest] == ["empty", "error", "did_not_halt"]
    assert "line 4: no answer: did not halt" in err


def test_nbest_lists_different_answers_best_first(cli, pcfg_run):
    flags = ["--nbest", 3, "--max-length", 8, "--max-steps", 2]
    answers = cli("predict", pcfg_run, *flags, stdin=b"reverse A1 B2").out[:-1].split("\t")
    assert (answers[0], len(set(answers))) == ("B2 A1", 3)


def test_predict_adds_answers_to_a_table(cli, pcfg_run, tmp_path):
    (table := tmp_path / "in.csv").write_text("id;program\n7;reverse A1 B2\n8;[END]\n")
    flags = ["--out", tmp_path / "out.csv", "--source-column", "program"]
    status, _, err = cli("predict", pcfg_run, table, *flags)
    assert (status, "line 3" in err) == (2, True)
    expected = "id;program;answer\n7;reverse A1 B2;B2 A1\n8;[END];\n"
    assert (tmp_path / "out.csv").read_text() == expected


@pytest.mark.skipif(sys.platform == "win32", reason="select takes no pipes there")
def test_predict_answers_while_its_input_is_still_open(pcfg_run):
    command = [sys.executable, "-m", "iterdec", "predict", pcfg_run]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for line, answer in (b"copy A1 B2\nrev", b"A1 B2\n"), (b"erse A1 B2\n", b"B2 A1\n"):
            process.stdin.write(line)
            process.stdin.flush()
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline() == answer
    assert process.returncode == 0


def test_a_pause_in_the_input_answers_all_before_it(pcfg_run, capsys):
    reads, printed = iter([b"copy A1 B2\nreverse A1 B2\n", b"echo A1 B2\n"]), []

    def read(size):
        printed.append(capsys.readouterr().out)
        return next(reads, b"")

    stream = SimpleNamespace(read=read, fileno=io.BytesIO().fileno)
    model = open_answerer(pcfg_run, LoadOptions(), GREEDY, 1)
    answer_lines(Printer(model, "pipe", False), stream)
    assert printed == ["", "A1 B2\nB2 A1\n", "A1 B2 B2\n"]


def test_a_closed_pipe_ends_predict_quietly(pcfg_run, tmp_path):
    (sources := tmp_path / "sources").write_text("\n" * 200_000)
    command = [sys.executable, "-m", "iterdec", "predict", pcfg_run, sources]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_trace_shows_changes_and_keeps_text_as_text(cli, pcfg_run):
    out = cli("trace", pcfg_run, "reverse copy [red] \x1b[2J").out
    assert "(removed copy)" in out
    assert out.endswith("answer       \\x1b[2J [red]\n")
    assert "\x1b" not in out


def test_eval_prints_the_promised_keys(cli, pcfg_run):
    evaluation = json.loads(cli("eval", pcfg_run, "--limit", 5, "--beam", 2, "--json").out)
    test, origin = evaluation["tests"]["test"], evaluation["origin"]
    assert test.keys() >= {"did_not_halt", "cycle", "truncated", "seconds", "by_length"}
    assert test["exact_match"] == test["correct"] / test["examples"]
    assert sum(group["examples"] for group in test["by_steps"].values()) == 5
    assert (origin["training_data"], origin["test_limit"], origin["seed"]) == ("generated", 5, 0)


def test_eval_for_people_lists_failures(cli, pcfg_run):
    out = cli("eval", pcfg_run, "--limit", 5, "--max-steps", 1).out
    assert "test: exact match 0.00% (0 of 5;" in out
    assert "example 1 (did_not_halt)" in out
    assert "2 more failures" in out


def test_score(cli, tmp_path):
    (tmp_path / "a").write_text("x\ny\n")
    (tmp_path / "b").write_text("x\nz\n")
    result = json.loads(cli("score", tmp_path / "a", tmp_path / "b", "--json").out)
    assert (result["examples"], result["correct"], result["exact_match"]) == (2, 1, 0.5)
    (tmp_path / "b").write_text(" x\ny\n")
    for unit, share in ("words", "100.00%"), ("characters", "50.00%"):
        assert cli("score", tmp_path / "a", tmp_path / "b", "--tokens", unit).out.startswith(share)


def test_harder_sets_are_scored_only_by_name(cli, pcfg_run):
    flags = ["eval", pcfg_run, "--limit", 1, "--max-steps", 1]
    assert "--test-set NAME: 50-operations, 100-operations, 50-symbols" in cli(*flags).out
    out = cli(*flags, "--json", "--test-set", "50-operations", "--test-set", "test").out
    tests = json.loads(out)["tests"]
    assert (list(tests), list(tests["50-operations"]["by_steps"])) == (
        ["50-operations", "test"],
        ["50"],
    )
    status, _, err = cli(*flags, "--test-set", "100-operation")
    assert (status, "did you mean '100-operations'" in err) == (2, True)
