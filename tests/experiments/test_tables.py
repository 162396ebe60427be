from contextlib import nullcontext
from functools import cache

import pytest

from iterdec.core.errors import TrainingError
from iterdec.experiments.figures import draw
from iterdec.experiments.formats import Table, as_csv, as_latex, as_markdown
from iterdec.experiments.named import EXPERIMENTS
from iterdec.experiments.notes import notes
from iterdec.experiments.plan import make_plan
from iterdec.experiments.records import (
    read_records,
)
from iterdec.experiments.spreads import Spread

from experiments.samples import csv_rows, make_up, run, write_grid

planned = cache(make_plan)
OWN_TASKS, *_ = IN_BENCHMARKS = [
    f"benchmarks/experiments/{name}.py:experiment"
    for name in ("own_tasks", "discovery", "small_data")
]


@pytest.fixture(autouse=True)
def shared_plans(monkeypatch):
    """Some plans read large files, and no test here changes one."""
    monkeypatch.setattr("iterdec.experiments.plan.make_plan", planned)


@pytest.mark.parametrize("name", [*EXPERIMENTS, *IN_BENCHMARKS])
def test_every_experiment_writes_with_none_or_all_of_its_cells(
    tmp_path, name, capsys, clone, monkeypatch
):
    # Laying a plot out takes a second, so only one is rendered. All are drawn.
    if name != "figure5":
        monkeypatch.setattr("iterdec.experiments.figures.as_image", lambda *_: b"")
    command = (name, "--out", tmp_path, "--tables-only")
    plan = planned(name, "cpu", None, None, False)
    judged = any(entry.target for entry in plan.experiment.entries)
    with pytest.raises(TrainingError, match="is not run") if judged else nullcontext():
        run(*command)
    assert "not run" in capsys.readouterr().out
    for cell in plan.cells():
        make_up(tmp_path, cell, 50)
    with pytest.raises(TrainingError, match="0, under") if judged else nullcontext():
        run(*command)
    text = capsys.readouterr().out
    assert "not run" not in text
    assert "training data" in text
    plotted = name in ("figure4", "figure5", "length")
    expected = {".md", ".csv", ".tex"} | ({".png", ".pdf"} if plotted else set())
    assert {path.suffix for path in tmp_path.glob(f"{plan.experiment.name}-cpu.*")} == expected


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


def test_a_cell_that_hit_the_cap_is_marked_and_the_recipe_is_given(tmp_path, capsys):
    plan = make_plan("table3", "converged")
    make_up(tmp_path, plan.cells(["seq2seq"])[0], 30, seconds=3600.1)
    make_up(tmp_path, plan.cells(["iterative"])[0], 20, seconds=3599.0)
    run("table3", "--out", tmp_path, "--budget", "converged", "--tables-only")
    text = capsys.readouterr().out
    assert "| seq2seq | 100.0† (99.8) | 30.0† (37.1) |" in text
    assert "| iterative | 100.0 (99.7) | 20.0 (32.5) |" in text
    assert "† Stopped by its time limit, and not by validation: seq2seq, cfq/mcd1.\n" in text
    assert "optimiser muon (the paper's: adam)" in text
    assert r"30.0\dag{}" in (tmp_path / "table3-converged.tex").read_text("utf-8")


def test_a_capped_cell_is_named_once_with_its_seed(tmp_path, capsys):
    grid = write_grid(tmp_path, 'tasks = ["cfq/mcd1"]\nmodels = ["transformer"]\nseeds = 2')
    first, second = make_plan(str(grid), "converged").cells()
    make_up(tmp_path / "out", first, 30, seconds=3599.0)
    make_up(tmp_path / "out", second, 30, seconds=3600.1)
    run(grid, "--out", tmp_path / "out", "--budget", "converged", "--tables-only")
    scheme = second.settings.scheme
    assert f"by validation: cfq/mcd1, {scheme}, transformer, seed 1.\n" in capsys.readouterr().out


def recipe_note(name, budget="converged"):
    return "".join(one for one in notes(make_plan(str(name), budget), {}) if "recipe" in one)


def test_the_recipe_lists_only_what_differs_in_these_cells():
    assert "dropout 0 (the paper's: 0.1)" in recipe_note("table1")
    assert "dropout" not in recipe_note("table2")
    assert recipe_note("table2", "paper") == ""


def test_the_recipe_has_a_grids_own_settings(tmp_path):
    models = '[model.a]\nmodel = "transformer"\n[model.b]\nmodel = "transformer"\nclip = 2.0'
    note = recipe_note(
        write_grid(tmp_path, f'tasks = ["cartesian"]\n[settings]\nupdates = 7\n{models}')
    )
    assert "clip 1 or 2 (the paper's: 0)" in note
    assert "dropout 0 (the paper's: 0.1)" in note  # A benchmark's recipe does not reach a grid.
    assert "seconds" not in note  # Updates replace the time limit.


@pytest.mark.parametrize("budget", ["converged", "paper"])
def test_the_recipe_has_settings_that_the_budget_leaves_alone(tmp_path, budget):
    text = 'tasks = ["cartesian"]\nmodels = ["transformer"]\n[settings]\nschedule = "flat"'
    grid = write_grid(tmp_path, text)
    assert "schedule flat (the paper's: inverse-sqrt)" in recipe_note(grid, budget)
    assert recipe_note(grid, "cpu") == ""  # That budget makes no claim to follow the paper.


def test_figure_5_draws_the_formula_and_the_measured_rate(tmp_path):
    plan = make_plan("figure5")
    make_up(tmp_path, plan.cells()[0], 36)
    formula, _, rate, _ = draw(plan, read_records(tmp_path, plan.definitions())).axes
    assert list(formula.lines[0].get_xdata()) == [2, 3]
    assert list(formula.lines[0].get_ydata()) == pytest.approx([80, 100 * 0.64 ** (1 / 3)])
    assert list(rate.lines[0].get_ydata()) == pytest.approx([6400 / 150, 32])


def test_text_stays_text():
    rows = [["name"], ["=1+1|<b>_x_ a_b"], ["[a]\\input{x}%--\n"]]
    table = Table("t", rows, rows, [])
    assert r"| =1+1\|\<b\>\_x\_ a_b |" in as_markdown(table)
    assert r"{[}a{]}\textbackslash{}input\{x\}\%-{}-\textbackslash{}n \\" in as_latex(table)
    assert as_csv(table).splitlines()[1:] == ["'=1+1|<b>_x_ a_b", r"[a]\input{x}%--\n"]


def test_only_a_perfect_score_reads_100():
    assert [Spread([x]).text(1) for x in (99.976, 100, 99.14)] == ["99.9", "100.0", "99.1"]


@pytest.mark.parametrize(
    ("name", "only", "correct", "miss"),
    [
        (
            "accuracy",
            "pcfg/random",
            99,
            "pcfg/random, rightmost, test, lowest seed is 99.00, under",
        ),
        ("language", "direct-grouped", 100, "direct-grouped, default, mean is 100.00, over 89"),
        (OWN_TASKS, "paths-direct", 51, "paths-direct, test, exact match is 51.00, over 50"),
    ],
)
def test_a_missed_target_is_noted_and_fails(tmp_path, clone, capsys, name, only, correct, miss):
    plan = planned(name, "cpu", None, None, False)
    for cell in plan.cells():
        baseline = cell.settings.model == "transformer" or cell.settings.scheme == "direct-grouped"
        make_up(tmp_path, cell, 0 if baseline else 100)
    run(name, "--out", tmp_path, "--tables-only")
    assert "Missed" not in capsys.readouterr().out
    make_up(tmp_path, plan.cells([only])[0], correct)
    with pytest.raises(TrainingError, match=miss):
        run(name, "--out", tmp_path, "--tables-only")
    assert miss in capsys.readouterr().out


def test_cases_and_confidence_are_read_from_the_cells(tmp_path, capsys):
    make_up(tmp_path, make_plan("cases").cells(["direct"])[0], 7)
    run("cases", "--out", tmp_path, "--tables-only")
    assert "| easy | not run | not run | 7.00 |" in capsys.readouterr().out
    make_up(tmp_path, make_plan("confidence").cells()[0], 7)
    run("confidence", "--out", tmp_path, "--tables-only")
    text = capsys.readouterr().out
    assert "| AUROC | 0.500 |" in text
    assert "| kept at 0.5 | 1.5 | not run | not run |\n| right at 0.5 | 66.7 |" in text
