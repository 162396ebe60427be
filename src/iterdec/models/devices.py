"""Where a model runs."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from iterdec.core.errors import InputError, unknown_name


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    match = re.fullmatch(r"cuda(?::([0-9]{1,2}))?", name)
    if not match:
        raise unknown_name("device", name, ["auto", "cpu", "cuda"])
    count = torch.cuda.device_count()
    # torchrun numbers the processes on each machine, and they take the GPUs in turn.
    index = int(match[1] or int(os.environ.get("LOCAL_RANK", 0)) % max(count, 1))
    if index >= count:
        raise InputError(f"no device {name}: PyTorch sees {count} CUDA devices; use --device cpu")
    return torch.device("cuda", index)


@contextmanager
def using_cpu(threads: int) -> Iterator[None]:
    """Compute on this many threads, with subnormal numbers taken as zero.

    A model that is sure of itself has many such gradients, which halve an Intel CPU's speed.
    """
    before = torch.get_num_threads()
    flushed = sys.float_info.min / 2 == 0  # Torch has no way to ask.
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(flushed)


def describe_hardware(device: torch.device, threads: int) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with suppress(OSError):  # Only Linux has this file, and there `platform` gives no model.
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = match[1]
    return f"{name}, {threads} thread{'s' * (threads > 1)}"
