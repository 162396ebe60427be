"""Training under torchrun, with two processes on the CPU."""

import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

import iterdec
from iterdec.loop.options import Options
from iterdec.runs.folder import RunFolder
from iterdec.training.checkpoints import read_checkpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="joins over Linux's loopback")

SHARED = {"examples": 60, "valid_examples": 2, "width": 16, "feed_forward": 16, "layers": 1}
CASES = {
    "span": {"batch_tokens": 128, "attention_noise": 0.0},  # Each process draws its own noise.
    "one-step-batches": {"batch_steps": 1},  # The second process has no share.
    "transformer": {"batch_steps": 9, "model": "transformer", "copy_decoder": True},
}
TOGETHER = f"""
import os, signal, sys
from unittest import mock
import iterdec
from iterdec.loop.options import Options
from iterdec.training import trainer
from iterdec.training import dataset as dataset

dataset.QUICK = Options(max_steps=2, max_length=8)
os.chdir(sys.argv[1])
rank = os.environ["RANK"]
for name, case in {CASES}.items():
    iterdec.train("cartesian", name, updates=1, clip=0.0, **{SHARED}, **case)
iterdec.train("cartesian", "begun-alone", resume=True, updates=4)
iterdec.train("cartesian", "begun-alone", resume=True)
iterdec.train("cartesian", "timed", seconds=0.2, **{SHARED})
try:
    iterdec.train("cartesian", "span", **{SHARED})
except iterdec.InputError as error:
    open("refused" + rank, "w").write(str(error))

def diverging(self):
    raise FloatingPointError

with mock.patch.object(trainer.Trainer, "_validate", diverging):
    try:
        iterdec.train("cartesian", "diverged", updates=2, valid_every=1, **{SHARED})
    except iterdec.TrainingError as error:
        open("diverged" + rank, "w").write(str(error))

def interrupted(self, batch, update=trainer.Trainer._update):
    if rank == "1" and self.progress.updates == 1:
        signal.raise_signal(signal.SIGINT)
    return update(self, batch)

trainer.Trainer._update = interrupted
try:
    iterdec.train("cartesian", "interrupted", updates=4, **{SHARED})
except KeyboardInterrupt:
    pass
"""


def alone(folder, **settings):
    iterdec.train("cartesian", folder, quiet=True, **SHARED, **settings)
    return read_checkpoint(RunFolder(folder), "last")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One launch serves every test, since starting the processes is the slow part."""
    folder = tmp_path_factory.mktemp("group")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("iterdec.training.dataset.QUICK", Options(max_steps=2, max_length=8))
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        alone(folder / "begun-alone", updates=2)
        (folder / "together.py").write_text(TOGETHER)
        launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
        loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = [sys.executable, *launch, *loopback, folder / "together.py", folder]
        subprocess.run(command, check=True, timeout=300)
        yield folder


@pytest.mark.parametrize("name", CASES)
def test_two_processes_give_the_gradients_of_one(runs, name, tmp_path):
    expected = alone(tmp_path, updates=1, clip=0.0, **CASES[name])
    found = read_checkpoint(RunFolder(runs / name), "last")
    # After one update, each running mean is the gradient times a constant.
    means = [key for key in expected.optimiser if key.endswith(("exp_avg", "velocity"))]
    assert found.optimiser.keys() == expected.optimiser.keys()
    assert torch.cat([expected.optimiser[key].flatten() for key in means]).norm() > 0.1
    for key in means:
        assert_close(found.optimiser[key], expected.optimiser[key], atol=1e-6, rtol=1e-4)
    assert found.progress.metrics.train_loss == pytest.approx(expected.progress.metrics.train_loss)


def test_a_run_resumes_under_another_number_of_processes(runs, tmp_path):
    expected = alone(tmp_path, updates=4).progress.metrics
    assert RunFolder(runs / "interrupted").read_manifest().updates == 2
    iterdec.train("cartesian", runs / "interrupted", resume=True, quiet=True)
    for name in "begun-alone", "interrupted":
        folder = RunFolder(runs / name)
        assert folder.read_metrics()[-1].valid_loss == pytest.approx(expected.valid_loss, rel=1e-3)
        assert sorted(
            "2 processes" in one for one in folder.read_manifest().hardware.split(";")
        ) == [False, True]


def test_a_budget_in_seconds_ends_for_all_at_once(runs):
    assert RunFolder(runs / "timed").read_manifest().finished


def test_every_process_gets_the_leaders_error(runs):
    for rank in "01":
        assert "already holds a run" in (runs / f"refused{rank}").read_text()
        assert "diverged after update 1" in (runs / f"diverged{rank}").read_text()
