import os
import sys

import pytest
from submitit.core.utils import DelayedSubmission

from iterdec.core.errors import InputError, TrainingError
from iterdec.experiments.experiment import Entry, Experiment
from iterdec.experiments.jobs import Job
from iterdec.experiments.named import EXPERIMENTS
from iterdec.experiments.plan import make_plan
from iterdec.experiments.records import (
    read_records,
)
from iterdec.experiments.slurm import parse_options, submit_jobs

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


def test_a_missing_extra_is_named_before_any_data_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    monkeypatch.delitem(sys.modules, "iterdec.experiments.slurm")
    with pytest.raises(InputError, match="--slurm needs submitit"):
        run("table3", "--out", tmp_path, "--data", tmp_path, "--slurm", "partition=any")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands. The function sends two jobs through some states."""
    scripts = {
        "srun": "",
        "scancel": "",
        "sbatch": 'cp "$1" sent; echo Submitted batch job 7',
        "sacct": 'echo "JobID|State"; echo "7_[0-1]|$(head -1 states)"; '
        "tail -n +2 states > rest; if [ -s rest ]; then mv rest states; fi",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("iterdec.experiments.slurm.POLL_SECONDS", 0)
    # submitit would wait between calls of sacct, and for a result that is slow to appear.
    watcher = "submitit.core.core.InfoWatcher.update_if_long_enough"
    monkeypatch.setattr(watcher, lambda self, mode: mode == "cache" or self.update())
    monkeypatch.setattr("submitit.core.core.Job._results_timeout_s", 0)

    def submit(options, states=("FAILED",)):
        (tmp_path / "states").write_text("\n".join(states) + "\n")
        jobs, causes = [Job(make_plan("table3").cells()[:1], tmp_path)], []
        submit_jobs(parse_options(options), jobs * 2, ["Slurm"], lambda *end: causes.append(end[2]))
        return causes

    return submit


@posix_only
@pytest.mark.parametrize(
    ("options", "minutes"),
    [
        (["partition=any"], 240),
        (["time=20"], 20),
        (["time=20:30"], 21),
        (["time=2:00:00"], 120),
        (["time=1-2"], 26 * 60),
        (["time=1-0:30"], 24 * 60 + 30),
        (["time=0-1:02:03"], 63),
        (["time=UNLIMITED", "time-min=45"], 45),
        (["time=0", "time-min=45"], 45),
    ],
)
def test_submitit_knows_the_time_that_slurm_grants(tmp_path, cluster, options, minutes):
    cluster(options)
    sent = DelayedSubmission.load(next((tmp_path / "slurm").glob("*_submitted.pkl")))
    assert sent._timeout_min == minutes


def test_a_time_that_slurm_cannot_read_is_refused():
    with pytest.raises(InputError, match="'2h' is no time"):
        parse_options(["time=2h"])


@posix_only
def test_an_option_may_have_no_value(tmp_path, cluster):
    cluster(["exclusive", "--no-kill"])
    assert {"#SBATCH --exclusive", "#SBATCH --no-kill"} <= set(
        (tmp_path / "sent").read_text().splitlines()
    )


@posix_only
@pytest.mark.parametrize("state", ["SUSPENDED", "CONFIGURING", "REQUEUE_HOLD"])
def test_a_job_that_may_go_on_is_waited_for(cluster, state):
    causes = cluster(["partition=any"], [*[state] * 9, "CANCELLED by 1"])
    assert ["ended as CANCELLED by 1" in cause for cause in causes] == [True, True]
