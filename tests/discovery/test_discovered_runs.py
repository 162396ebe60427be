"""`--scheme discovered`, from the user's side."""

import json
import signal

import pytest
import torch
from languages import LANGUAGES

import iterdec
from iterdec.core.settings import Settings
from iterdec.core.steps import Example, fingerprint, spell
from iterdec.core.task import MADE_UP
from iterdec.files.writing import write_pairs
from iterdec.loop.options import Options
from iterdec.runs.folder import RunFolder
from iterdec.training import finding_steps
from iterdec.training.checkpoints import read_checkpoint
from iterdec.training.trainer import Trainer

PAIRS = [(spell(one.source), spell(one.answer)) for one in LANGUAGES["postfix"].train(0, 400)]
PLURALS = [(f"{a}{b}{c}", f"{a}{b}{c}s") for a in "bcdf" for b in "aeiou" for c in "lmnr"]
TINY = {"width": 16, "layers": 1, "batch_tokens": 128, "updates": 4, "valid_examples": 2}
FLAGS = [part for name, value in TINY.items() for part in (f"--{name.replace('_', '-')}", value)]
LIMITS = ("--max-steps", 3, "--max-length", 16)


@pytest.fixture(autouse=True)
def _short_validation(monkeypatch):
    monkeypatch.setattr("iterdec.training.dataset.QUICK", Options(max_steps=2, max_length=8))


@pytest.fixture
def pairs(tmp_path):
    write_pairs(path := tmp_path / "pairs.csv", PAIRS)
    return path


def discovered(task, out, **settings):
    return iterdec.train(task, out, scheme="discovered", quiet=True, **TINY | settings)


def assert_same_weights(left, right):
    weights = (read_checkpoint(RunFolder(run), "last").weights for run in (left, right))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_it_says_what_it_found_and_every_command_takes_the_run(cli, pairs, tmp_path):
    run, traces = tmp_path / "run", tmp_path / "traces.jsonl"
    with pairs.open("a") as file:
        file.write("T T and T and T and T and T and,no\n")
    flags = "--scheme", "discovered", "--hold-out", "longest", *FLAGS
    status, _, err = cli("train", pairs, "--out", run, *flags)
    assert status == 0
    assert "found steps that explain" in err
    assert "'_ _ xor'" in err
    assert "do not explain, on line 402" in err
    assert "source length" in cli("eval", run, *LIMITS).out
    result = json.loads(cli("eval", run, "--json", *LIMITS).out)["tests"]["test"]
    assert result["single_steps"] is None
    assert cli("trace", run, "T F and not", *LIMITS).status == 0
    assert cli("report", run, "--out", tmp_path / "report.html", *LIMITS).status == 0

    assert cli("export", run, "--as", "traces", "--out", traces).status == 0
    rows = [json.loads(line) for line in traces.read_text("utf-8").splitlines()]
    assert {(row["source"], row["steps"][-1]) for row in rows} < set(PAIRS)
    assert max(len(row["source"].split()) for row in rows) < min(map(int, result["by_length"]))
    for row in rows:  # One operation a step.
        assert len(row["steps"]) == sum(word not in "TF" for word in row["source"].split())
    assert cli("train", traces, "--out", tmp_path / "mended", *FLAGS).status == 0


def test_a_list_in_python_trains_as_its_file_does(pairs, tmp_path):
    discovered(pairs, tmp_path / "file")
    discovered(PAIRS, tmp_path / "tuples")
    rows = [{"id": at, "Target": one, "source": text} for at, (text, one) in enumerate(PAIRS)]
    discovered(rows, tmp_path / "dictionaries")
    for name in "tuples", "dictionaries":
        assert_same_weights(tmp_path / "file", tmp_path / name)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no examples"),
        ([("a", "b"), "ab"], "row 1: expected a"),
        ([("a", "b"), ("c", None)], "row 1: 'target' is not a string"),
        ([{"text": "a", "target": "b"}], "row 0: 'source' is missing"),
        ([("a", "b"), {"source": "a", "steps": ["b"]}], "row 1: traces and pairs"),
        ([("a\0", "b")], "row 0: holds a NUL"),
    ],
)
def test_a_bad_row_of_a_list_is_named(tmp_path, rows, message):
    with pytest.raises(iterdec.InputError, match=message):
        discovered(rows, tmp_path)


def test_discovery_is_given_only_the_training_sources_and_answers(tmp_path, monkeypatch):
    given, discover = [], finding_steps.discover
    monkeypatch.setattr(
        finding_steps, "discover", lambda *all_: given.extend(all_[0]) or discover(*all_)
    )
    task = iterdec.make_task([text for text, _ in PAIRS], lambda row: [row[0], iterdec.END])
    run = discovered(task, tmp_path)
    assert given == [Example(one.source, one.answer) for one in given]
    tested = {one.source for one in RunFolder(run.path).read_tests()["test"]}
    assert len(given) == len(PAIRS) - len(PAIRS) // 10 - 2
    assert tested.isdisjoint(one.source for one in given)


def test_with_no_steps_to_find_it_trains_what_direct_does(cli, tmp_path):
    write_pairs(path := tmp_path / "plurals.tsv", PLURALS)
    flags = "--tokens", "characters", *FLAGS
    found = cli("train", path, "--out", tmp_path / "found", "--scheme", "discovered", *flags)
    assert "found no steps" in found.err
    assert "discovered" not in cli("train", path, "--out", tmp_path / "direct", *flags).err
    assert_same_weights(tmp_path / "found", tmp_path / "direct")


def test_a_plain_run_finds_steps_unless_a_scheme_was_chosen(cli, pairs, tmp_path):
    assert "chose --scheme discovered" in cli("train", pairs, "--out", tmp_path / "a", *FLAGS).err
    assert_same_weights(tmp_path / "a", discovered(pairs, tmp_path / "asked").path)
    chosen = cli("train", pairs, "--out", tmp_path / "b", "--scheme", "direct", *FLAGS)
    assert "discovered" not in chosen.err


@pytest.mark.parametrize("stage", [(finding_steps, "discover"), (Trainer, "_update")])
def test_ctrl_c_in_either_stage_resumes_to_the_same_weights(pairs, tmp_path, monkeypatch, stage):
    discovered(pairs, tmp_path / "straight", seed=3)
    work = getattr(*stage)
    with monkeypatch.context() as patch:
        patch.setattr(*stage, lambda *all_: signal.raise_signal(signal.SIGINT) or work(*all_))
        with pytest.raises(KeyboardInterrupt):
            discovered(pairs, tmp_path / "cut", seed=3)
    iterdec.train(pairs, tmp_path / "cut", resume=True, quiet=True)
    assert_same_weights(tmp_path / "straight", tmp_path / "cut")
    assert not RunFolder(tmp_path / "cut").work.path.exists()


def test_a_model_of_single_steps_is_trained_once(tmp_path, monkeypatch):
    examples = [Example((word,), (plural,)) for word, plural in PLURALS]
    place = RunFolder(tmp_path)
    first = finding_steps._learn(place, Settings(), examples, 2)
    monkeypatch.delattr(Trainer, "_update")
    again = finding_steps._learn(place, Settings(), examples, 2)
    torch.testing.assert_close(first.network.state_dict(), again.network.state_dict())


def test_steps_that_are_not_found_yet_cannot_be_shown(cli, pairs, tmp_path):
    for command in (
        ["steps", pairs, "T not"],
        ["export", pairs, "--as", "traces", "--out", tmp_path / "a.jsonl"],
    ):
        status, _, err = cli(*command, "--scheme", "discovered")
        assert (status, "iterdec export RUN" in err) == (2, True)


def test_a_source_that_the_steps_pass_through_is_trained_on_or_tested_but_never_both(tmp_path):
    pairs = [(spell(one.source), spell(one.answer)) for one in LANGUAGES["infix"].train(0, 600)]

    def passed_through(run):
        folder = RunFolder(run.path)
        states = {state for one in folder.read_traces() for state in one.outputs[:-1]}
        tests = {one.source for one in folder.read_tests()["test"]}
        assert set(folder.read_fingerprints()).isdisjoint(map(fingerprint, tests))
        return states & tests

    assert not passed_through(discovered(pairs, tmp_path / "own"))
    write_pairs(test := tmp_path / "test.csv", [("0 + 1", "1"), ("0 - 1", "6")])
    others = [pair for pair in pairs if pair[0] not in ("0 + 1", "0 - 1")]
    assert passed_through(discovered(others, tmp_path / "given", test=test))


def test_no_made_up_source_is_given_or_held_out_and_none_passes_through_one_held_out(tmp_path):
    def made_up(name, **settings):
        folder = RunFolder(discovered(PAIRS, tmp_path / name, **settings).path)
        made = [one for one in folder.read_traces() if one.case == MADE_UP]
        assert folder.read_manifest().data.augmented == len(made)
        assert not {spell(one.source) for one in made} & dict(PAIRS).keys()
        return made

    write_pairs(test := tmp_path / "test.csv", PAIRS[-1:])
    first, second, *_ = before = made_up("before", test=test)
    tested = [first.source, second.outputs[0]]
    write_pairs(test, [*PAIRS[-1:], *((spell(one), "no") for one in tested)])
    kept = [one for one in before if not {one.source, *one.outputs} & {*tested}]
    assert made_up("after", test=test) == kept != []
    assert not made_up("plain", augment=False)


def test_the_run_that_gives_the_score_finds_its_steps_without_the_test_rows(tmp_path, monkeypatch):
    given, discover = [], finding_steps.discover
    monkeypatch.setattr(
        finding_steps, "discover", lambda *all_: given.append(all_[0]) or discover(*all_)
    )
    discovered(PAIRS, tmp_path, hold_out="none")
    [scored] = (RunFolder(path.parent) for path in tmp_path.glob("*/*/run.json"))
    tested = {one.source for one in scored.read_tests()["test"]}
    assert [tested.isdisjoint(one.source for one in rows) for rows in given] == [False, True]


def test_a_run_keeps_every_row_and_a_correction_against_the_rules_is_trained_on(tmp_path):
    wrong = ("T T and T and T and T and T and", "F")
    old = RunFolder(discovered([*PAIRS, wrong], tmp_path / "0").path)
    kept = old.read_examples()
    rows = [*kept.train, *kept.valid, *old.read_tests()["test"]]
    assert {(spell(one.source), spell(one.answer)) for one in rows} == {*PAIRS, wrong}
    corrections = [("T F and", "T"), ("T F nand", "T")]
    for number, new in enumerate([corrections, PAIRS[-1:]], 1):  # A later run keeps them too.
        older, folder = tmp_path / str(number - 1), RunFolder(tmp_path / str(number))
        iterdec.train(new, folder.path, start_from=older, updates=1, quiet=True)
        traces = folder.read_traces()
        assert set(corrections) < {(spell(one.source), spell(one.outputs[0])) for one in traces}
        assert ("T", "F", "and") not in {state for one in traces for state in one.outputs}
