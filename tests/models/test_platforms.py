"""Machines that the tests do not run on, as far as mocks can stand in for them."""

import subprocess
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.vocabulary import STOP
from iterdec.models import kernels
from iterdec.models.batching import EncodedStep
from iterdec.models.devices import find_device
from iterdec.models.span.model import SpanModel
from iterdec.models.user_code import UserCode
from iterdec.training import processes


@pytest.fixture
def torchrun(monkeypatch):
    def launch(rank, ranks, gpus):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)

    return launch


@pytest.mark.parametrize("rank", [0, 1])
def test_each_process_takes_its_own_gpu(torchrun, rank):
    torchrun(rank, ranks=2, gpus=2)
    assert find_device("auto") == find_device("cuda") == torch.device("cuda", rank)
    with pytest.raises(InputError, match=r"cannot share cuda:1; .* CUDA_VISIBLE_DEVICES"):
        find_device("cuda:1")
    assert find_device("cuda:1", may_share=True).index == 1


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize("rank", [0, 2])
def test_every_process_refuses_too_few_gpus(torchrun, rank, name):
    torchrun(rank, ranks=3, gpus=2)
    with pytest.raises(InputError, match=r"3 processes need a GPU each.*--nproc-per-node 2"):
        find_device(name)


def test_a_lone_process_may_name_its_gpu(torchrun):
    torchrun(0, ranks=1, gpus=2)
    assert find_device("cuda:1").index == 1


def test_processes_on_the_cpu_may_outnumber_the_gpus(torchrun, monkeypatch):
    torchrun(2, ranks=3, gpus=2)
    dist = Mock(is_initialized=lambda: False, get_rank=lambda: 2, get_world_size=lambda: 3)
    monkeypatch.setattr(processes, "dist", dist)
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    assert processes.ProcessGroup.join() == processes.ProcessGroup(2, 3)
    assert find_device("cpu").type == "cpu"


@pytest.mark.parametrize("origins", [[1, 0, -1, -1], [-1] * 4])
def test_indices_are_int64_where_numpys_default_is_int32(origins, monkeypatch):
    def as_on_windows(make, *arguments, **keywords):
        made = make(*arguments, **keywords)
        typed = "dtype" in keywords or any(one is np.int64 for one in arguments)
        return made.astype(np.int32) if made.dtype == np.int64 and not typed else made

    model = SpanModel(
        Settings(width=8, feed_forward=8, heads=2, layers=1, radius=2, attention_noise=0),
        9,
        UserCode(),
    )
    from_numpy = Mock(wraps=torch.from_numpy)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "from_numpy", from_numpy)
        for name in "array", "full", "arange":
            patch.setattr(np, name, partial(as_on_windows, getattr(np, name)))
        model.loss([EncodedStep([5, 6], [6, 5, 7, STOP], origins)])
    types = {call.args[0].dtype.name for call in from_numpy.call_args_list}
    assert "int64" in types
    assert "int32" not in types


@pytest.mark.parametrize(
    ("compiler", "tools", "compiles"),
    [
        ("/usr/bin/cc", "never installed", False),
        ("/usr/bin/cc", "deleted", False),
        ("/usr/bin/cc", "installed", True),
        ("/opt/conda/bin/cc", "never installed", True),
    ],
)
def test_a_macs_stub_of_a_compiler_is_never_run(compiler, tools, compiles, monkeypatch, tmp_path):
    (tmp_path / "installed" / "usr" / "bin").mkdir(parents=True)
    programs = []

    def run(command, **_):
        programs.append(command[0])
        if command[0] == "cc" or tools == "never installed":
            raise subprocess.CalledProcessError(2, command)
        return SimpleNamespace(stdout=bytes(tmp_path / tools) + b"\n")

    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("shutil.which", lambda _: compiler)
    monkeypatch.setattr(subprocess, "run", run)
    assert kernels._compiled.__wrapped__("span", 2, 4) is None
    assert ("cc" in programs) == compiles
