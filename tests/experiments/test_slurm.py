import os

import pytest

from iterdec.core.errors import InputError, TrainingError
from iterdec.experiments.experiment import Entry, Experiment
from iterdec.experiments.named import EXPERIMENTS
from iterdec.experiments.records import (
    read_records,
)

from experiments.samples import definitions, posix_only, run

TASK = """
import os, iterdec
def draw(rng):
    if "broken" in __file__ and "SUBMITIT_EXECUTOR" in os.environ:
        raise RuntimeError("out of luck")
    return [str(rng.random())]
task = iterdec.make_task(draw, lambda tokens: [iterdec.END])
"""


@posix_only
def test_cells_sent_through_submitit_are_measured_and_failures_named(tmp_path, monkeypatch, capsys):
    entries = []
    for name, beam in ("sound", 1), ("sound", 2), ("broken", 1):
        (file := tmp_path / f"{name}.py").write_text(TASK)
        settings = {"scheme": "steps", "examples": 9, "beam": beam}
        entries.append(Entry((name,), str(beam), f"{file}:task", settings, lambda _: 0))
    # Counts need no torch, so their processes start quickly.
    monkeypatch.setitem(EXPERIMENTS, "counts", Experiment("counts", "", ("",), entries, "counts"))
    monkeypatch.setattr("iterdec.experiments.slurm.CLUSTER", "local")
    with pytest.raises(TrainingError, match="1 of the runs failed"):
        run("counts", "--out", tmp_path / "out", "--slurm", "partition=any")
    assert len(read_records(tmp_path / "out", definitions("counts"))) == 2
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
