import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from iterdec.cli import main

torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.


def pytest_collection_finish():
    gc.freeze()  # Or each full pass of the collector would go through all that was imported.


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """The workers share it, so that each kernel is compiled once."""
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ITERDEC_CACHE", str(folder / "cache"))
        yield


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture
def tiny():
    """Settings that train in a moment, and learn nothing much."""
    return {
        "examples": 60,
        "valid_examples": 2,
        "width": 16,
        "feed_forward": 16,
        "layers": 1,
        "batch_tokens": 128,
        "updates": 4,
        "quiet": True,
    }


@pytest.fixture(scope="session")
def pcfg_run():
    """A small PCFG model that was saved in format 1, and must always open."""
    return Path(__file__).parent / "runs" / "format-1"


@pytest.fixture
def official_pcfg():
    folder = Path(__file__).parents[2] / "shared/data/pcfg"
    if not folder.is_dir():
        pytest.skip("the official PCFG files are not beside the checkout")
    return folder
