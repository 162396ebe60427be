import sys

import pytest
from public_files import official_pairs

from iterdec.core.errors import InputError
from iterdec.core.steps import Example
from iterdec.evaluation.diagnosis import Failure, WrongStep
from iterdec.experiments import engine
from iterdec.experiments.cells import MadeFile
from iterdec.experiments.counting import count
from iterdec.experiments.experiment import Entry, Experiment, on_test
from iterdec.experiments.measuring import _by_steps, measure
from iterdec.experiments.named import EXPERIMENTS
from iterdec.experiments.plan import make_plan
from iterdec.experiments.records import (
    Group,
    write_record,
)
from iterdec.files.writing import write_pairs
from iterdec.tasks import TASKS

from experiments.samples import definitions, run


@pytest.mark.parametrize(
    ("name", "cells", "runs"),
    [
        ("table1", 18, 18),
        ("table2", 5, 5),
        ("table3", 2, 2),
        ("rnn", 12, 10),
        ("order", 5, 5),
        ("depth", 12, 12),
        ("accuracy", 15, 15),
        ("length", 18, 12),
        ("language", 29, 29),
    ],
)
def test_cells_and_runs_of_each_table(name, cells, runs):
    found = definitions(name)
    assert (len(found), len({one.run_name for one in found})) == (cells, runs)


@pytest.mark.parametrize("budget", ["smoke", "cpu", "converged", "paper"])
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


def test_the_converged_budget_keeps_the_papers_model_and_data():
    same = "model", "layers", "width", "feed_forward", "heads", "radius", "norm", "examples"
    for name in "table1", "table2", "table3":
        for ours, papers in zip(
            *(make_plan(name, budget, seeds=1).cells() for budget in ("converged", "paper")),
            strict=True,
        ):
            ours, papers = ours.definition.settings, papers.definition.settings
            assert [getattr(ours, one) for one in same] == [getattr(papers, one) for one in same]
            assert (ours.updates, ours.seconds, ours.patience) == (None, 3600, 5)


def test_the_converged_budget_has_three_seeds_for_the_papers_best_row_unless_told():
    def seeds(*only, **options):
        found = definitions("table1", "converged", only=only, **options)
        return {one.settings.seed for one in found}

    assert seeds("iterative,relative+copy") == {0, 1, 2}
    assert seeds("seq2seq", "absolute", "relative") == {0}
    assert seeds("iterative,relative+copy", seeds=2) == seeds("seq2seq", seeds=2) == {0, 1}


def test_pcfg_trains_on_official_files_only_on_request(official):
    def data(**options):
        found = definitions("table1", **options)
        return {(one.settings.data, one.scoring.test_data) for one in found}

    assert data() == {("generated", "official")}
    assert data(official_training=True) == {("official", "official")}
    assert definitions("table1", root=official) == definitions("table1")


def test_smoke_downloads_nothing(tmp_path, started, capsys):
    assert not any(one.reads_official_files for one in make_plan("table1", "smoke").cells())
    run("table3", "--out", tmp_path, "--budget", "smoke")
    assert not started
    assert "pass --data" in capsys.readouterr().err


def test_only_picks_cells(tmp_path, started, capsys):
    assert len(definitions("table1", only=["iterative,productivity"])) == 3
    run("table2", "--out", tmp_path, "--only", "row-short", "--only", "token-short")
    assert {job.cells[0].settings.scheme for job in started} == {"row-short", "token-short"}
    assert "2 to run" in capsys.readouterr().err


def test_the_time_left_is_given_as_runs_end(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(engine, "run_jobs", lambda jobs, _, on_end: on_end(jobs[0], 61, None))
    run("table2", "--out", tmp_path, "--only", "row-short", "--only", "token-short")
    assert "took 0:01:01; roughly" in capsys.readouterr().err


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


def test_a_name_in_a_python_file_must_be_an_experiment(tmp_path):
    (tmp_path / "own.py").write_text("experiment = 3")
    with pytest.raises(InputError, match="not an experiment"):
        run(f"{tmp_path}/own.py:experiment", "--out", tmp_path)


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


def test_confidence_and_cases_need_no_cells_of_their_own():
    assert definitions("confidence") | definitions("cases") < (
        definitions("length") | definitions("language")
    )


def test_files_are_made_only_to_be_measured_on(tmp_path, official, started, monkeypatch, capsys):
    made = []

    def write(path, seed, root):
        made.append(seed)
        write_pairs(path, ((f"echo A{n}", f"A{n} A{n}") for n in range(20)))

    test = official_pairs("test.tsv", "pcfg/productivity", "test")
    settings = {"scheme": "discovered", "width": 8, "layers": 1}
    entry = Entry(
        ("a",), "b", MadeFile("made.tsv", write), settings, on_test("test"), test_file=test
    )
    monkeypatch.setitem(EXPERIMENTS, "made", Experiment("made", "", ("row",), [entry]))
    command = ("made", "--out", tmp_path / "out", "--budget", "smoke")
    run(*command, "--tables-only")
    run(*command)
    assert "pass --data" in capsys.readouterr().err
    assert not made

    run(*command, "--data", official, "--seeds", 2)
    assert made == [0, 1]
    [cell] = started[0].cells
    cell.check_unchanged()
    record = measure(cell, started[0].folder, "cpu")
    assert (record.definition.task, record.definition.test_file) == ("made.tsv", "test.tsv")
    assert record.tests["test"].examples == 3
    assert record.training.wall_seconds > record.training.seconds
    assert sys.platform != "linux" or record.training.peak_mb > 50
