"""Where a model runs."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import torch

from iterdec.core.errors import InputError, counted, unknown_name


def find_device(name: str, may_share: bool = False) -> torch.device:
    """Under torchrun each process takes a GPU of its own, as NCCL needs, unless it `may_share`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    match = re.fullmatch(r"cuda(?::([0-9]{1,2}))?", name)
    if not match:
        raise unknown_name("device", name, ["auto", "cpu", "cuda"])
    count = torch.cuda.device_count()
    rank = int(os.environ.get("LOCAL_RANK", 0))  # torchrun numbers the processes on each machine.
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", rank + 1))
    index = int(match[1] or rank % max(count, 1))
    if index >= count:
        raise InputError(f"no device {name}: PyTorch sees {count} CUDA devices; use --device cpu")
    if processes > 1 and not may_share:
        if match[1]:
            raise InputError(
                f"{processes} processes cannot share {name}; use --device cuda, "
                "and choose their GPUs with CUDA_VISIBLE_DEVICES"
            )
        if processes > count:
            raise InputError(
                f"{processes} processes need a GPU each, but PyTorch sees {count}; "
                f"give torchrun --nproc-per-node {count}, or use --device cpu"
            )
    return torch.device("cuda", index)


def describe_hardware(device: torch.device, threads: int) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with suppress(OSError):  # Only Linux has this file, and there `platform` gives no model.
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = match[1]
    return f"{name}, {counted(threads, 'thread')}"
