import os
import signal
import sys
import time
from functools import partial

import pytest

from iterdec.core.errors import TrainingError
from iterdec.core.plugins import load_object
from iterdec.training.workers import pool, side_by_side


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)


def await_file(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_this_process_takes_the_jobs_that_no_worker_has_begun(tmp_path):
    def slow():
        (tmp_path / "slow").write_text(str(os.getpid()))
        while not (tmp_path / "left").exists():
            time.sleep(0.02)

    def left():
        (tmp_path / "left").write_text(str(os.getpid()))

    side_by_side(partial(await_file, tmp_path / "slow"), [slow, left], 1, "continue with --resume")
    assert int((tmp_path / "slow").read_text()) != os.getpid()
    assert int((tmp_path / "left").read_text()) == os.getpid()


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_killed_worker_is_named_as_the_cause(tmp_path):
    def killed():
        (tmp_path / "begun").touch()
        signal.raise_signal(signal.SIGKILL)

    with pytest.raises(TrainingError, match=r"killed by signal 9.*--resume"):
        side_by_side(partial(await_file, tmp_path / "begun"), [killed], 1, "continue with --resume")


def test_a_worker_saves_before_an_interruption_goes_on(tmp_path):
    def endless():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit((tmp_path / "saved").touch()))
        (tmp_path / "begun").touch()
        for _ in range(1000):
            time.sleep(0.02)

    def interrupted():
        await_file(tmp_path / "begun")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        side_by_side(
            interrupted, [endless, (tmp_path / "later").touch], 1, "continue with --resume"
        )
    assert (tmp_path / "saved").exists()
    assert not (tmp_path / "later").exists()


def test_a_worker_finds_the_modules_that_its_parent_does_and_no_others(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "own_job.py").write_text("def job(place): print('on', place)")
    (tmp_path / "loky.py").write_text("raise RuntimeError")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "library"), *map(os.path.abspath, sys.path)])
    monkeypatch.chdir(tmp_path)
    with pool(["cpu"]) as submit:
        _, cause = submit(__import__("own_job").job, tmp_path / "log.txt").result()
    assert (cause, (tmp_path / "log.txt").read_text()) == (None, "on cpu\n")


def test_a_worker_runs_code_that_was_named_by_its_file(tmp_path):
    (tmp_path / "own.py").write_text("class Net:\n    def __init__(self, place): print(place)")
    net = load_object(f"{tmp_path}/own.py:Net")
    with pool(["cpu"]) as submit:
        _, cause = submit(net, tmp_path / "log.txt").result()
    assert (cause, (tmp_path / "log.txt").read_text()) == (None, "cpu\n")
