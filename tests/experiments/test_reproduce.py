import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from itertools import product

import pytest
import torch
import tyro

from iterdec.cli import STYLE
from iterdec.cli.reproduce import reproduce
from iterdec.core.errors import InputError, TrainingError
from iterdec.core.steps import Example
from iterdec.evaluation.diagnosis import Failure, WrongStep
from iterdec.experiments import engine
from iterdec.experiments.counting import count
from iterdec.experiments.figures import draw
from iterdec.experiments.formats import Table, as_csv, as_latex, as_markdown
from iterdec.experiments.measuring import _by_steps, measure
from iterdec.experiments.plan import EXPERIMENTS, make_plan
from iterdec.experiments.records import (
    Counts,
    Group,
    Mistake,
    Outcome,
    Record,
    Training,
    read_records,
    write_record,
)
from iterdec.experiments.tables import Spread
from iterdec.tasks import TASKS
from iterdec.training.trainer import Trainer

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

GRID = """
tasks = ["pairs.tsv"]
models = ["gru", "gru-beam", "broken"]

[settings]
updates = 4
valid-every = 1
width = 8
max-steps = 2
max-length = 8

[model.gru]
model = "rnn"

[model.gru-beam]
model = "rnn"
beam = 2

[model.broken]
model = "broken.py:Broken"
"""

BROKEN = """
from iterdec.models.rnn import RecurrentModel

def Broken(vocabulary, settings):
    if vocabulary > 6:  # Passes the check before training, which has a single word.
        raise RuntimeError("out of luck")
    return RecurrentModel(
        vocabulary, width=4, layers=1, cell="gru", attention="none", decoder_start="encoder",
        teacher_forcing=1.0, dropout=0.0, label_smoothing=0.0,
    )
"""


def run(*arguments):
    tyro.cli(reproduce, args=list(map(str, arguments)), config=STYLE)


def write_grid(folder, text=GRID):
    folder.mkdir(exist_ok=True)
    (folder / "pairs.tsv").write_text("".join(f"a{n} b\tb a{n}\n" for n in range(20)))
    (folder / "broken.py").write_text(BROKEN)
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def definitions(*arguments, only=(), **options):
    return {cell.definition for cell in make_plan(*arguments, **options).cells(only)}


def csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.fixture
def official(tmp_path):
    """Tiny files in the layout of the official ones."""
    query = "SELECT count ( * ) WHERE {{ ?x0 a film . ?x0 made M{} }}"
    lines = {
        "pcfg/productivity/test.src": ["echo A1", "reverse echo A1 B2", "copy copy C3"],
        "pcfg/productivity/test.tgt": ["A1 A1", "B2 B2 A1", "C3"],
    }
    commands = [
        f"IN: {one} and {other} OUT: I_{one.upper()} I_{other.upper()}"
        for one, other in product(("walk", "run", "look", "jump"), repeat=2)
    ]
    for part, numbers in ("train", range(12)), ("test", range(12, 15)):
        lines[f"cfq/mcd1/{part}_encode.txt"] = [f"Who made M{n}" for n in numbers]
        lines[f"cfq/mcd1/{part}_decode.txt"] = [query.format(n) for n in numbers]
        name = f"scan/length_split/tasks_{part}_length.txt"
        lines[name] = [commands[n] for n in numbers]
    for name, content in lines.items():
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(content) + "\n")
    return tmp_path / "data"


@pytest.fixture
def started(monkeypatch):
    """The jobs that would have been run."""
    jobs = []
    monkeypatch.setattr(engine, "run_jobs", lambda given, *_: jobs.extend(given))
    return jobs


def make_up(out, cell, correct):
    mistake = Mistake("echo A1", "A1 A1", "A1", "halted", 1, "A1 A1 [END]", "A1 [END]")
    groups = {2: Group(100, correct, 150), 3: Group(100, correct, 200)}
    outcome = Outcome(200, 2 * correct, 0, 0, 0, 0, 1.0, groups, [mistake])
    tests = dict.fromkeys(("test", "50-operations", "8x8", *TASKS["cartesian"].tests), outcome)
    counts = Counts(1000, 5000, 30, dict.fromkeys(tests, 300))
    training = Training("0" * 64, 77, 77, 12.0, "an abacus", "0.0")
    train = replace(outcome, correct=200)
    write_record(out, Record(cell.definition, "0.0", counts, training, train, tests))


# Named experiments


@pytest.mark.parametrize(
    ("name", "cells", "runs"),
    [
        ("table1", 18, 18),
        ("table2", 5, 5),
        ("table3", 2, 2),
        ("rnn", 12, 10),
        ("order", 5, 5),
        ("depth", 12, 12),
    ],
)
def test_cells_and_runs_of_each_table(name, cells, runs):
    found = definitions(name)
    assert (len(found), len({one.run_name for one in found})) == (cells, runs)


@pytest.mark.parametrize("budget", ["smoke", "cpu", "paper"])
def test_figures_and_listings_use_the_cells_of_table_1(budget):
    table = definitions("table1", budget)
    for name in "figure4", "figure5", "table5", "table6":
        assert definitions(name, budget) < table


@pytest.mark.parametrize("budget", ["cpu", "paper"])
@pytest.mark.parametrize("name", ["table1", "table2", "table3"])
def test_seq2seq_gets_as_many_updates_as_any_scheme(name, budget):
    found = definitions(name, budget)
    for direct in (one for one in found if one.settings.scheme == "direct"):
        others = [one for one in found if one.task == direct.task]
        updates = [one.settings.updates for one in others if one.settings.scheme != "direct"]
        assert direct.settings.updates == max(updates)


def test_the_paper_budget_is_the_paper_preset():
    found = definitions("table1", "paper", only=["productivity"])
    assert {one.settings.seed for one in found} == {0, 1, 2}
    sizes = {(s.layers, s.batch_steps, s.updates) for s in (one.settings for one in found)}
    assert sizes == {(6, 256, 27_049)}


def test_pcfg_trains_on_official_files_only_on_request(official):
    def data(**options):
        found = definitions("table1", **options)
        return {(one.settings.data, one.scoring.test_data) for one in found}

    assert data() == {("generated", "official")}
    assert data(official_training=True) == {("official", "official")}
    assert definitions("table1", root=official) == definitions("table1")


def test_smoke_downloads_nothing(tmp_path, started, capsys):
    assert not any(one.reads_official_files for one in definitions("table1", "smoke"))
    run("table3", "--out", tmp_path, "--budget", "smoke")
    assert not started
    assert "pass --data" in capsys.readouterr().err


def test_only_picks_cells(tmp_path, started, capsys):
    assert len(definitions("table1", only=["iterative,productivity"])) == 3
    run("table2", "--out", tmp_path, "--only", "row-short", "--only", "token-short")
    assert {job.cells[0].settings.scheme for job in started} == {"row-short", "token-short"}
    assert "roughly" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tabel1"], "did you mean 'table1'"),
        (["table2", "--only", "row-shrt"], "did you mean 'row-short'"),
        (["table2", "--only", "row-short,row-long"], "no cell has all"),
        (["table2", "--seeds", 0], "from 1"),
        (["table2", "--jobs", 0], "from 1"),
        (["table2", "--data", "nowhere"], "no such folder"),
    ],
)
def test_bad_flags(tmp_path, started, arguments, message):
    with pytest.raises(InputError, match=message):
        run(*arguments, "--out", tmp_path)


def test_a_missing_file_is_found_before_anything_trains(tmp_path, official, started):
    with pytest.raises(InputError, match="tasks_train_simple"):
        run("rnn", "--out", tmp_path / "out", "--data", official)
    assert not started


@pytest.mark.parametrize(
    ("name", "only", "groups"),
    [
        ("figure4", "seq2seq,productivity", {1: 1, 2: 2}),  # By operations, though it is one step.
        ("table3", "iterative", {1: 3}),
        ("rnn", "luong+beam5,length", {3: 3}),
    ],
)
def test_smoke_cells_on_official_files(tmp_path, official, name, only, groups):
    (cell,) = make_plan(name, "smoke", root=official).cells([only])
    record = measure(cell, tmp_path / "run", "cpu")
    assert {key: one.examples for key, one in record.tests["test"].by_steps.items()} == groups
    assert record.train.overlap == record.train.examples == 8
    write_record(tmp_path, record)
    assert tmp_path.name not in next((tmp_path / "cells").iterdir()).read_text()


def test_counts_cover_the_whole_training_file(official):
    cells = make_plan("table4", root=official).cells(["clause,step pairs"])
    counts = count(*cells).counts
    assert (counts.examples, counts.steps, counts.tests) == (12, 48, {"test": 3})


def test_a_trace_is_counted_up_to_its_first_wrong_step():
    examples = [Example(("copy", "copy", "copy", "A1"), ("A1",))] * 2
    failure = Failure(2, "", "", "", "halted", WrongStep(2, "", "", ""))
    assert _by_steps(examples, [failure], TASKS["pcfg/random"].scheme()) == {3: Group(2, 1, 5)}


# Tables and figures, from made-up cells


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_writes_with_none_or_all_of_its_cells(tmp_path, name, capsys):
    run(name, "--out", tmp_path, "--tables-only")
    assert "not run" in capsys.readouterr().out
    for cell in make_plan(name).cells():
        make_up(tmp_path, cell, 50)
    run(name, "--out", tmp_path, "--tables-only")
    text = capsys.readouterr().out
    assert "not run" not in text
    assert "training data" in text
    plotted = name in ("figure4", "figure5", "order", "depth")
    expected = {".md", ".csv", ".tex"} | ({".png", ".pdf"} if plotted else set())
    assert {path.suffix for path in tmp_path.glob(f"{name}-cpu.*")} == expected


def test_mean_spread_and_seeds_stand_beside_the_published_figure(tmp_path, capsys):
    plan = make_plan("table2", seeds=3)
    for cell, correct in zip(plan.cells(["row-short"]), (10, 20, 60), strict=True):
        make_up(tmp_path, cell, correct)
    make_up(tmp_path, plan.cells(["row-long"])[0], 5)
    run("table2", "--out", tmp_path, "--seeds", 3, "--tables-only")
    text = capsys.readouterr().out
    assert "| row-short | 100.0 ± 0.0 (100.0) | 30.0 ± 26.5 (100.0) | 30.0 ± 26.5 (89.2) |" in text
    assert "| 5.0, 1 of 3 seeds (0.0) |" in text
    assert "| not run (14.3) |" in text
    assert "sample standard deviation over 3 seeds" in text
    assert "a fixed sample of 200 of the 300" in text
    rows = csv_rows(tmp_path / "table2-cpu.csv")
    (row,) = (row for row in rows if (row["decoding"], row["column"]) == ("row-short", "6x5"))
    assert list(row.values())[2:6] == ["30.0", "26.4575", "3", "89.2"]
    assert r"30.0 $\pm$ 26.5 (89.2)" in (tmp_path / "table2-cpu.tex").read_text("utf-8")


def test_figure_5_draws_the_formula_and_the_measured_rate(tmp_path):
    plan = make_plan("figure5")
    make_up(tmp_path, plan.cells()[0], 36)
    formula, _, rate, _ = draw(plan, read_records(tmp_path)).axes
    assert list(formula.lines[0].get_xdata()) == [2, 3]
    assert list(formula.lines[0].get_ydata()) == pytest.approx([80, 100 * 0.64 ** (1 / 3)])
    assert list(rate.lines[0].get_ydata()) == pytest.approx([6400 / 150, 32])


def test_text_stays_text():
    rows = [["name"], ["=1+1|<b>_x_ a_b"], ["[a]\\input{x}%--\n"]]
    table = Table("t", rows, rows, [])
    assert r"| =1+1\|\<b\>\_x\_ a_b |" in as_markdown(table)
    assert r"{[}a{]}\textbackslash{}input\{x\}\%-{}-\textbackslash{}n \\" in as_latex(table)
    assert as_csv(table).splitlines()[1:] == ["'=1+1|<b>_x_ a_b", r"[a]\input{x}%--\n"]


def test_a_cell_from_before_a_setting_existed_still_counts(tmp_path):
    cell = make_plan("table3").cells()[0]
    make_up(tmp_path, cell, 1)
    (path,) = (tmp_path / "cells").iterdir()
    content = json.loads(path.read_text())
    del content["definition"]["settings"]["norm"]
    path.write_text(json.dumps(content))
    assert cell.definition in read_records(tmp_path)
    path.write_text("{")
    with pytest.raises(InputError, match=f"{path.name}: not a measured cell"):
        read_records(tmp_path)


# Grids


def test_schemes_and_shared_settings_go_where_they_apply(tmp_path):
    text = """
        tasks = ["pcfg/random", "cartesian", "pairs.tsv"]
        schemes = ["direct", "row-long"]
        models = ["span", "rnn"]
        seeds = [3, 5]
        [settings]
        dropout = 0.5
        test-data = "official"
    """
    found = definitions(str(write_grid(tmp_path, text)))
    assert len(found) == 4 * 2 * 2
    assert {one.settings.seed for one in found} == {3, 5}
    assert {one.settings.model for one in found if one.settings.dropout} == {"rnn"}
    assert {one.task for one in found if one.reads_official_files} == {"pcfg/random"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks = [", "not valid TOML"),
        ('task = ["cartesian"]', "unknown key 'task'; did you mean 'tasks'"),
        ('tasks = "cartesian"', "tasks: expected a list"),
        ('tasks = ["cartesain"]', "tasks: .* did you mean 'cartesian'"),
        ('tasks = ["gone.tsv"]', "gone.tsv"),
        ('+schemes = ["direct", "row-shrt"]', "schemes: .* did you mean 'row-short'"),
        ('+models = ["transfomer"]', "models: .* did you mean 'transformer'"),
        ('+models = ["gone.py:Net"]', "gone.py:Net: no such file"),
        ('+models = ["broken.py:Brokn"]', "did you mean 'Broken'"),
        ('+models = ["rnn", "rnn"]', "listed twice"),
        ("+seeds = [1, 1]", "seeds: expected"),
        ("+updates = 5", r"move it under \[settings\]"),
        ("+[settings]\nupdats = 5", r"\[settings\]: .* did you mean 'updates'"),
        ("+[settings]\nupdates = 0", "updates: should be greater"),
        ("+[settings]\nseed = 1", "list it under seeds"),
        ("+[settings]\nbeam = 0", "the beam must be"),
        ('+[settings]\ncell = "lstm"', "cell applies to none"),
        ("+[model.big]\nwidth = 8", r"\[model.big\]: model is missing"),
        ('+[model.big]\nmodel = "span"\ncell = "lstm"', "big: cell is a setting of --model rnn"),
        ('+models = ["span"]\n[model.big]\nmodel = "rnn"', r"\[model.big\] is not used"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_trains(tmp_path, started, text, message):
    grid = write_grid(tmp_path, text.replace("+", 'tasks = ["cartesian"]\n'))
    with pytest.raises(InputError, match=message):
        run(grid, "--out", tmp_path / "out")
    assert not started


def test_a_definition_follows_what_files_hold_and_not_where_they_are(tmp_path):
    grid = write_grid(tmp_path / "a")
    cells = make_plan(str(grid)).cells()
    before = {cell.definition for cell in cells}
    assert definitions(str(write_grid(tmp_path / "b"))) == before
    assert not definitions(str(write_grid(tmp_path / "b", GRID.replace("= 4", "= 5")))) & before
    (tmp_path / "a" / "broken.py").write_text(BROKEN + "changed = True\n")
    assert len(definitions(str(grid)) & before) == 2
    (tmp_path / "a" / "pairs.tsv").write_text("x\ty\n")
    assert not definitions(str(grid)) & before
    with pytest.raises(InputError, match="has changed"):
        cells[0].check_unchanged()


def test_each_job_gets_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert engine.find_places(None) == ["cuda:0", "cuda:1"]
    assert engine.find_places(3) == ["cuda:0", "cuda:1", "cuda:0"]


# Processes


def test_a_grid_resumes_shares_runs_and_outlives_a_failure(tmp_path, monkeypatch, capsys):
    grid, out = write_grid(tmp_path / "grid"), tmp_path / "out"
    cell = make_plan(str(grid)).cells(["gru"])[0]
    folder, update = out / "runs" / cell.definition.run_name, Trainer._update

    def interrupted_update(trainer, batch):
        if trainer.position.updates == 1:
            signal.raise_signal(signal.SIGINT)
        return update(trainer, batch)

    monkeypatch.setattr(Trainer, "_update", interrupted_update)
    with pytest.raises(KeyboardInterrupt):
        measure(cell, folder, "cpu")

    with pytest.raises(TrainingError, match="1 of the runs failed"):
        run(grid, "--out", out, "--jobs", 2)
    table, log = capsys.readouterr()
    assert "out of luck" in log
    lines = (folder / "log.txt").read_text("utf-8").splitlines()
    assert [line.split()[1] for line in lines if line.startswith("update")] == ["3", "4"]
    assert len(list((out / "runs").iterdir())) == 2
    rows = csv_rows(out / "grid-cpu.csv")
    assert {row["column"] for row in rows if row["seeds"] == "1"} == {"gru", "gru-beam"}
    assert not any(tmp_path.name in path.read_text() for path in (out / "cells").iterdir())

    shutil.rmtree(out / "runs")
    run(write_grid(tmp_path / "moved"), "--out", out, "--only", "gru", "--only", "gru-beam")
    assert capsys.readouterr().out == table
    assert not (out / "runs").exists()


# A count needs no torch, so these processes start quickly.
PARENT = """
from pathlib import Path
from iterdec.experiments.cells import make_cell
from iterdec.experiments.pool import run_jobs
from iterdec.experiments.worker import Job
cell = make_cell("slow.py:task", {}, None, trains=False)
run_jobs([Job([cell], Path("out"))], ["cpu"], print)
"""

SLOW = """
import os, time, iterdec
def draw(rng):
    os.write(os.open("alive", os.O_WRONLY), b"x")
    time.sleep(60)
task = iterdec.make_task(draw, lambda tokens: [iterdec.END])
"""


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_worker_outlives_its_parent(tmp_path, name):
    (tmp_path / "slow.py").write_text(SLOW)
    os.mkfifo(tmp_path / "alive")
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + PARENT
    parent = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path)
    pipe = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)

    def await_read(expected):
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                if os.read(pipe, 1) == expected:
                    return
            time.sleep(0.02)
        pytest.fail(f"never read {expected}")

    try:
        await_read(b"x")
        parent.send_signal(getattr(signal, name))
        assert parent.wait(20) != 0
        await_read(b"")  # The pipe closes when the worker is gone.
    finally:
        parent.kill()
        os.close(pipe)


@posix_only
def test_cells_sent_through_submitit_are_measured_and_failures_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("iterdec.experiments.slurm.CLUSTER", "local")
    (tmp_path / "pairs.tsv").write_text("".join(f"a{n} b\tb a{n}\n" for n in range(40)))
    (tmp_path / "broken.py").write_text(BROKEN)
    (tmp_path / "grid.toml").write_text(GRID)
    with pytest.raises(TrainingError, match="1 of the runs failed"):
        run(tmp_path / "grid.toml", "--out", tmp_path / "out", "--slurm", "partition=any")
    assert len(read_records(tmp_path / "out")) == 2
    assert "out of luck" in capsys.readouterr().err
    assert len(list((tmp_path / "out" / "slurm").glob("*_result.pkl"))) == 2


@posix_only
def test_options_reach_sbatch_and_its_refusal_is_shown(tmp_path, monkeypatch):
    for name in "srun", "sbatch":
        (tmp_path / name).write_text(
            f'#!/bin/sh\ncp "$1" {tmp_path}/sent\necho no room >&2\nexit 1\n'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    options = ["--slurm", "time=2:00:00", "--slurm", "mem-per-cpu=4G", "--jobs", 3]
    with pytest.raises(InputError, match=r"(?s)Slurm refused the jobs.*no room"):
        run("table2", "--budget", "smoke", "--out", tmp_path / "out", *options)
    sent = (tmp_path / "sent").read_text().splitlines()
    assert {"#SBATCH --mem-per-cpu=4G", "#SBATCH --array=0-4%3"} <= set(sent)
    assert [line for line in sent if "--time=" in line] == ["#SBATCH --time=2:00:00"]


@pytest.mark.parametrize("text", ["gpu", "=gpu", "partition=", "partition=a\nb"])
def test_a_malformed_slurm_option_is_refused(text, tmp_path):
    with pytest.raises(InputError, match="as partition=gpu"):
        run("table2", "--out", tmp_path, "--slurm", text)


def test_only_a_perfect_score_reads_100():
    assert [Spread([x]).text(1) for x in (99.976, 100, 99.14)] == ["99.9", "100.0", "99.1"]
