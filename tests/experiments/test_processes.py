import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import torch

from iterdec.core.errors import InputError, TrainingError
from iterdec.experiments import engine
from iterdec.experiments.cells import make_cell
from iterdec.experiments.jobs import Job, run_jobs
from iterdec.experiments.measuring import measure
from iterdec.experiments.plan import make_plan
from iterdec.training.trainer import Trainer

from experiments.samples import csv_rows, posix_only, run, write_grid


def test_each_job_gets_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert engine.find_places(None) == ["cuda:0", "cuda:1"]
    assert engine.find_places(3) == ["cuda:0", "cuda:1", "cuda:0"]


def test_a_grid_resumes_shares_runs_and_outlives_a_failure(tmp_path, monkeypatch, capsys):
    grid, out = write_grid(tmp_path / "grid"), tmp_path / "out"
    cell = make_plan(str(grid)).cells(["gru"])[0]
    folder, update = out / "runs" / cell.definition.run_name, Trainer._update

    def interrupted_update(trainer, batch):
        if (trainer.progress.updates, trainer.folder.path) == (1, folder):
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
from iterdec.experiments.jobs import Job, run_jobs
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


AS_ON_WINDOWS = """
import os, pathlib, select, signal, sys, time, iterdec
def save(*_):
    # Input that has ended can keep no thread waiting.
    pathlib.Path("saved").write_text(str(bool(stdin_ended)))
    sys.exit()
def draw(rng):
    global stdin_ended
    stdin_ended = select.select([0], [], [], 5)[0]
    signal.signal(signal.SIGTERM, save)
    kill, os.kill = os.kill, lambda *_: os._exit(1)
    kill(os.getppid(), signal.SIGINT)
    for _ in range(400):
        time.sleep(0.05)
task = iterdec.make_task(draw, lambda tokens: [iterdec.END])
"""


@posix_only
def test_a_worker_saves_without_os_kill_or_a_thread_on_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slow.py").write_text(AS_ON_WINDOWS)
    cell = make_cell("slow.py:task", {}, None, trains=False)
    with pytest.raises(KeyboardInterrupt):
        run_jobs([Job([cell], tmp_path)], ["cpu"], print)
    assert (tmp_path / "saved").read_text() == "True"


@posix_only
def test_what_quotes_a_grids_rows_is_as_private_as_they_are(tmp_path):
    grid, out = write_grid(tmp_path / "grid"), tmp_path / "out"
    grid.with_name("pairs.tsv").chmod(0o600)
    run(grid, "--out", out, "--only", "gru")
    written = [path for path in out.rglob("[!.]*") if path.is_file()]
    quoting = {path.parent.name for path in written if b"b a" in path.read_bytes()}
    assert "cells" in quoting
    assert [path.name for path in written if path.stat().st_mode & 0o077] == []


def test_a_table_does_not_replace_a_file_of_its_grid(tmp_path):
    grid, rows = write_grid(tmp_path, 'tasks = ["grid-cpu.csv"]'), "source,target\na b,b a\n"
    (tmp_path / "grid-cpu.csv").write_text(rows)
    with pytest.raises(InputError, match="which this command reads"):
        run(grid, "--out", tmp_path, "--tables-only")
    assert (tmp_path / "grid-cpu.csv").read_text() == rows
