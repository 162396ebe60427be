import json
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import create_model

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.experiments.formats import as_markdown
from iterdec.experiments.jobs import Job
from iterdec.experiments.measuring import measure
from iterdec.experiments.plan import make_plan
from iterdec.experiments.records import (
    read_records,
)
from iterdec.experiments.tables import make_table
from iterdec.training.presets import PRESETS

from experiments.samples import make_up, run, write_grid


def test_a_cell_from_before_a_setting_existed_still_counts(tmp_path, capsys):
    cell = make_plan("table3").cells()[0]
    make_up(tmp_path, cell, 1)
    (path,) = (tmp_path / "cells").iterdir()
    content = json.loads(path.read_text())
    del content["definition"]["settings"]["norm"]
    path.write_text(json.dumps(content))
    assert cell.definition in read_records(tmp_path, [cell.definition])
    run("table3", "--out", tmp_path, "--tables-only")
    assert "| seq2seq | 100.0 (99.8) | 1.0 (37.1) |" in capsys.readouterr().out
    path.write_text("{")
    with pytest.raises(InputError, match=f"{path.name}: not a measured cell"):
        read_records(tmp_path, [])


def test_a_new_setting_renames_nothing():
    old = make_plan("table3").cells()[0].definition
    grown = create_model("Grown", __base__=Settings, sparkle=(int, 3))
    new = replace(old, settings=grown(**old.settings.model_dump()))
    assert new.name == old.name
    assert old.amounts_to(new)


def test_a_cell_keeps_its_figure_when_a_default_changes(tmp_path, started, monkeypatch, capsys):
    command = ("table2", "--out", tmp_path, "--only", "row-short")
    make_up(tmp_path, make_plan("table2").cells(["row-short"])[0], 42)
    run(*command)
    before = capsys.readouterr().out
    monkeypatch.setitem(PRESETS, "fast", {"warmup": 7})
    run(*command)
    note = (
        "- From other settings than today's, where warmup was 50, and is now 7: "
        "cartesian (row-short).\n"
    )
    after = capsys.readouterr().out
    assert note in after
    assert after.replace(note, "") == before
    assert "42.0" in before
    assert not started


def test_a_run_outlasts_a_default_and_its_cells_say_so(tmp_path, monkeypatch):
    grid = str(write_grid(tmp_path))
    first = Job(make_plan(grid).cells(["gru"]), tmp_path)
    trained = measure(first.cells[0], first.folder, "cpu").training
    monkeypatch.setitem(PRESETS, "fast", {"warmup": 7})
    [cell] = make_plan(grid).cells(["gru-beam"])
    assert Job([cell], tmp_path).folder == first.folder
    record = measure(cell, first.folder, "cpu")
    assert record.training.wall_seconds == trained.wall_seconds
    assert record.definition.changes(cell.definition) == {"warmup": (50, 7)}


def test_the_committed_tables_are_those_of_the_committed_cells(clone):
    script, used = runpy.run_path("results/update.py"), set()
    for path, plan in script["committed_tables"]():
        records = read_records(path.parent, plan.definitions())
        used |= {path.parent / "cells" / f"{one.definition.name}.json" for one in records.values()}
        table = as_markdown(make_table(plan, records))
        assert path.read_text("utf-8") == table, "run `make results`"
        assert path.with_suffix(".png").exists() == plan.experiment.has_plot
    assert used == set(Path("results").glob("*/cells/*.json"))
    for page in script["PAGES"]:
        assert page.read_text("utf-8") == script["filled"](page), "run `make results`"
