"""Users' files, tasks and models, from training to prediction."""

import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from random import Random

import pytest

import iterdec
from iterdec import END
from iterdec.core.plugins import load_object
from iterdec.files.pairs import read_examples
from iterdec.loop.options import Options
from iterdec.tasks.splits import make_splits
from iterdec.training.dataset import prepare
from iterdec.training.plan import resolve

EXAMPLES = Path(__file__).parents[2] / "examples"
WORDS = ["".join(letters) for letters in product("ab c", repeat=4) if set(letters) != {" "}]
SHORT = {"max_steps": 3, "max_length": 20}


@pytest.fixture(autouse=True)
def _short_validation(monkeypatch):
    monkeypatch.setattr("iterdec.training.dataset.GREEDY", Options(**SHORT))
    monkeypatch.setattr("iterdec.training.dataset.QUICK", Options(**SHORT))


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_text_alone_with_two_symbols_teaches_a_rule_that_holds_on_longer_input(tmp_path, tiny):
    rng = Random(0)
    rows = ["".join(rng.choices("01", k=rng.randint(2, 9))) for _ in range(2000)]
    pairs = write_lines(tmp_path / "bits.jsonl", ({"source": a, "target": a[::-1]} for a in rows))
    settings = tiny | {"updates": 150, "examples": None, "learning_rate": 0.01, "warmup": 5}
    run = iterdec.train(pairs, tmp_path / "run", tokens="characters", **settings)
    longer = ["".join(rng.choices("01", k=30)) for _ in range(20)]
    assert run.predict(longer) == [row[::-1] for row in longer]


def test_a_run_of_a_file_keeps_its_spaces_and_its_test_set(tmp_path, tiny):
    rows = ({"in": word, "out": f" {word}"} for word in WORDS)
    data = write_lines(tmp_path / "data.jsonl", rows)
    flags = {"tokens": "characters", "source_column": "in", "target_column": "out"}
    settings = tiny | {"updates": 80, "examples": None, "learning_rate": 0.01, "warmup": 5}
    iterdec.train(data, tmp_path / "run", **settings, **flags)
    data.unlink()
    run = iterdec.load(shutil.move(tmp_path / "run", tmp_path / "moved"))
    assert run.predict(["a  c "]) == [" a  c "]
    result = run.evaluate().tests["test"]
    assert (result.examples, result.correct, result.overlap) == (31, 31, 0)


def test_the_summary_warns_of_one_input_with_two_outputs(cli, tmp_path):
    rows = [{"source": f"w{number}", "steps": ["same", f"w{number}"]} for number in range(30)]
    data = write_lines(tmp_path / "data.jsonl", rows)
    status, out, err = cli("train", data, "--out", tmp_path / "run", "--updates", 1)
    assert (status, out) == (0, "")
    assert "25 to train on, 2 to validate, 3 in 'test'" in err
    assert "50, 2 an example" in err
    assert "warning: two different outputs for 1 step input," in err
    assert "'same'" in err.split("warning")[1]
    assert cli("steps", data, "w3").out == "w3\nsame\nw3 [END]\n"


@pytest.mark.parametrize(
    ("task", "scheme", "layout"),
    [
        ("pcfg/productivity", "rightmost", {}),
        ("cartesian", "row-short", {"feedback": "last", "joiner": "[SEP]"}),
        ("cartesian", "token-long", {"feedback": "all", "joiner": "[SEP]"}),
    ],
)
def test_exported_traces_unroll_to_the_tasks_own_steps(cli, tmp_path, task, scheme, layout):
    path, flags = tmp_path / "out.jsonl", ["--scheme", scheme, "--examples", 20]
    assert cli("export", task, "--as", "traces", "--out", path, *flags).status == 0
    built_in, settings = resolve(task, "fast", {"scheme": scheme, "examples": 20})
    from_file, _ = resolve(path, "fast", layout)
    for one, read in zip(make_splits(built_in, settings).train, from_file.train, strict=True):
        expected = [(step.input, step.output) for step in built_in.steps_of(one, scheme)]
        assert [(step.input, step.output) for step in from_file.steps_of(read)] == expected


def test_export_writes_pairs_and_steps_of_a_test_set(cli, tmp_path):
    cli("export", "cartesian", "--split", "6x5", "--out", tmp_path / "pairs.csv")
    assert len(read_examples(tmp_path / "pairs.csv")) == 1024
    cli("export", "cartesian", "--split", "6x5", "--as", "steps", "--out", tmp_path / "steps.src")
    outputs = (tmp_path / "steps.tgt").read_text().splitlines()
    assert (len(outputs), sum(line.endswith(END) for line in outputs)) == (30 * 1024, 1024)


def test_a_python_task_predicts_and_is_scored_without_its_file(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("iterdec.tasks.splits.DRAWN_TEST_EXAMPLES", 8)  # Long traces are slow.
    task = f"{shutil.copy(EXAMPLES / 'run_length.py', tmp_path)}:task"
    trace = iterdec.train(task, tmp_path / "run", **tiny).trace("2 a", **SHORT)
    (tmp_path / "run_length.py").unlink()
    run = iterdec.load(tmp_path / "run")
    assert run.trace("2 a", **SHORT) == trace
    assert run.evaluate(limit=2, **SHORT).tests["8 runs"].single_steps is None
    with pytest.raises(iterdec.InputError, match="a run of run-length, not of cartesian"):
        iterdec.load(tmp_path / "run", task="cartesian")
    run = iterdec.load(tmp_path / "run", task=f"{EXAMPLES}/run_length.py:task")
    assert run.evaluate(limit=2, **SHORT).tests["8 runs"].single_steps.examples > 0


class Reversed:
    def next_input(self, source, outputs):
        return outputs[-1][::-1] if outputs else source

    def answer(self, outputs):
        return outputs[-1]


def test_a_rule_of_ones_own_is_used_and_needed_again(tmp_path, tiny):
    def drop_last(row):
        return row[:-1] if len(row) > 1 else [*row, END]

    task = iterdec.make_task(WORDS, drop_last, feedback=Reversed(), tokens="characters")
    assert ["".join(step.input) for step in task.steps_of(tuple("abc"))] == ["abc", "ba", "b"]
    trace = iterdec.train(task, tmp_path, **tiny).trace("abc", **SHORT)
    with pytest.raises(iterdec.InputError, match="--task"):
        iterdec.load(tmp_path)
    assert iterdec.load(tmp_path, task=task).trace("abc", **SHORT) == trace


@pytest.mark.parametrize(("kind", "name"), [("model", "Summary"), ("positions", "Bias")])
def test_a_model_or_an_encoding_of_ones_own(tmp_path, tiny, kind, name):
    code = f"{EXAMPLES}/own_model.py:{name}"
    settings = tiny | {"model": "transformer", kind: code}
    trace = iterdec.train("pcfg/random", tmp_path, **settings).trace("copy A1", **SHORT)
    with pytest.raises(iterdec.InputError, match=f"--{kind} .*own_model.py:{name}"):
        iterdec.load(tmp_path)
    for given in code, load_object(code):
        assert iterdec.load(tmp_path, **{kind: given}).trace("copy A1", **SHORT) == trace
    resumed = iterdec.train("pcfg/random", tmp_path, resume=True, updates=6, **{kind: given})
    assert resumed.settings.updates == 6


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("task = (", r"mine\.py, line 2: .*never closed"),
        ("task = nothing", r"mine\.py, line 2: NameError"),
        ("tasks = 1", "did you mean 'tasks'"),
        ("task = 1", "not a task"),
        ("raise SystemExit", "exits when it is loaded"),
        ("task = iterdec.make_task(5, list)", "a list of one or more sources"),
        ("task = iterdec.make_task(['a'], lambda _: ['31'], tokens='characters')", "one character"),
        ("task = iterdec.make_task(['a'], lambda row: row[5])", r"line 2: IndexError.*'a'"),
        ("task = iterdec.make_task(['a'], lambda row: [1])", "make every token a string"),
        ("task = iterdec.make_task(['a'], lambda row: 'a b')", "list of tokens, not str"),
        ("task = iterdec.make_task([[1, 2]], list)", "make every token a string"),
        ("task = iterdec.make_task(['a'], list, feedback='al')", "did you mean 'all'"),
    ],
)
def test_mistakes_in_a_task_are_named(tmp_path, body, message):
    (tmp_path / "mine.py").write_text(f"import iterdec\n{body}\n")
    with pytest.raises(iterdec.InputError, match=message):
        iterdec.train(f"{tmp_path}/mine.py:task", tmp_path / "run")


def test_the_path_examples_files_are_what_its_script_writes(tmp_path):
    load_object(f"{EXAMPLES}/paths/generate.py:write")(tmp_path)
    for name in "traces.jsonl", "long.tsv":
        assert (tmp_path / name).read_text() == (EXAMPLES / "paths" / name).read_text()


def test_no_training_step_starts_from_a_held_out_source():
    task, settings = resolve(EXAMPLES / "paths/traces.jsonl", "fast", {"tokens": "characters"})
    dataset = prepare(task, settings)
    steps, decode = dataset.steps, dataset.vocabulary.decode
    inputs = {decode(steps[index].input, {}) for index in range(len(steps))}
    every = {step.input for one in dataset.splits.train for step in task.steps_of(one)}
    held_out = dataset.splits.held_out_sources()
    assert every & held_out
    assert inputs == every - held_out


def test_held_out_draws_leave_short_sources_for_training():
    task = iterdec.make_task(lambda rng: rng.choices("01", k=rng.randint(1, 12)), lambda _: [END])
    splits = make_splits(*resolve(task, "fast", {"examples": 2000}))
    assert {len(example.source) for example in splits.train} == set(range(1, 13))


def test_export_never_replaces_the_files_that_it_reads(cli, tmp_path):
    text = "".join(f"w{number}\n" for number in range(50))
    for name in "data.src", "data.tgt":
        (tmp_path / name).write_text(text)
    assert cli("export", tmp_path / "data.src", "--out", tmp_path / "data.tgt").status == 2
    assert (tmp_path / "data.src").read_text() == (tmp_path / "data.tgt").read_text() == text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda logits: logits[..., 1:], "forward gave the shape"),
        (lambda logits: logits.detach(), "does not require grad"),
        (lambda logits: 1 / 0, r"test_own_tasks\.py, line \d+: ZeroDivisionError"),
    ],
)
def test_a_faulty_model_is_named_and_costs_no_saved_run(pcfg_run, tmp_path, tiny, spoil, message):
    class Faulty(load_object(f"{EXAMPLES}/own_model.py:Summary")):
        def forward(self, source, prefix):
            return spoil(super().forward(source, prefix))

    run = shutil.copytree(pcfg_run, tmp_path / "run")
    with pytest.raises(iterdec.InputError, match=message):
        iterdec.train("pcfg/random", run, model=Faulty, overwrite=True, **tiny)
    assert iterdec.load(run).predict(["copy A1"]) == ["A1"]


def test_a_direct_run_joins_a_test_files_traces_as_its_task_does(tmp_path, tiny):
    rows = [{"source": f"{n} a b", "steps": [f"{n} a", f"{n} b"]} for n in range(30)]
    path = tmp_path / "traces.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    for task, choices, gold in (
        (path, {"feedback": "last"}, "0 a 0 b"),
        ("cartesian", {}, "0 a [SEP] 0 b"),
        ("cartesian", {"test": str(path)}, "0 a [SEP] 0 b"),
    ):
        run = iterdec.train(
            task, tmp_path / "run", scheme="direct", overwrite=True, **tiny, **choices
        )
        (run.path / "known.json.gz").unlink(missing_ok=True)  # So that the answer is wrong.
        found = run.evaluate(None if "test" in choices else path, limit=1, max_length=1)
        assert found.tests["test"].failures[0].gold == gold


@pytest.mark.parametrize(
    ("rows", "flags", "counts"),
    [
        (60, (), [49, 5, 6]),
        (20, ("--hold-out", "random"), [17, 1, 2]),
        (20, (), [20]),
        (60, ("--hold-out", "none"), [60]),
    ],
)
def test_exported_splits_never_share_a_row(cli, tmp_path, rows, flags, counts):
    (file := tmp_path / "pairs.tsv").write_text("".join(f"w{n}\t{n}\n" for n in range(rows)))
    parts = []
    for split in "train", "valid", "test":
        done = cli("export", file, "--split", split, "--out", tmp_path / f"{split}.src", *flags)
        if done.status:
            assert "--hold-out random" in done.err
        else:
            parts.append((tmp_path / f"{split}.src").read_text().splitlines())
    assert [*map(len, parts)] == counts
    assert len(set().union(*parts)) == rows


def test_exported_splits_keep_every_answer_of_a_source(cli, tmp_path):
    rows = [f"w{number}\t{answer}{number}" for number in range(70) for answer in "ab"]
    (file := tmp_path / "pairs.tsv").write_text("\n".join(rows))
    found = []
    for split in "train", "valid", "test":
        cli("export", file, "--split", split, "--out", tmp_path / "part.src")
        sides = ((tmp_path / f"part.{side}").read_text().splitlines() for side in ("src", "tgt"))
        found += map("\t".join, zip(*sides, strict=True))
    assert sorted(found) == sorted(rows)


def test_a_file_that_a_users_code_leaves_open_is_flushed(tmp_path):
    (tmp_path / "own.py").write_text(
        "import iterdec\n"
        "LOG = open('log.txt', 'w')\n"
        "LOG.write('loaded')\n"
        "task = iterdec.make_task(['a'], lambda state: [*state, iterdec.END])\n"
    )
    command = [sys.executable, "-m", "iterdec", "steps", "own.py:task", "a"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "log.txt").read_text() == "loaded"
