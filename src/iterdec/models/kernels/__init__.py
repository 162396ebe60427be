"""Work in C, on one CPU thread: attention, the span model's search, and some models' training.

With layers as small as ours, torch spends most of its time on calls, padding and moving data about.
Each kernel is compiled on first use, for this processor and one shape of model. Where that fails,
the models use torch, and a note says so.
"""

import ctypes
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from boltons.fileutils import atomic_save
from torch import Tensor, nn

from iterdec.core.cache import is_protected, own_folder
from iterdec.core.notes import note

PADDING = 16
"""An axis that a kernel reads by vectors has a multiple of this length."""
WIDEST_HEAD = 256
"""A kernel keeps a head's vectors on the stack."""
FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fopenmp-simd", "-shared", "-fPIC")
COMPILE_SECONDS = 30


class Kernels:
    """The functions of one C file. They check nothing, so shapes are the caller's duty."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, name: str, *arguments: Tensor | int) -> int:
        """What the function returns, which means nothing if that is void."""
        return getattr(self._library, name)(*map(_for_c, arguments))


def find_kernels(name: str, model: nn.Module, heads: int, width: int) -> Kernels | None:
    """Those in `name`.c, if they can stand in for torch as the model is now being used."""
    weight = next(model.parameters())
    suits = weight.is_cpu and weight.dtype == torch.float32 and width <= heads * WIDEST_HEAD
    plain = torch.get_num_threads() == 1 and not torch.is_autocast_enabled("cpu")
    return kernels_of(name, heads, width // heads) if suits and plain else None


def kernels_of(name: str, heads: int = 1, head_width: int = 1) -> Kernels | None:
    wanted = os.environ.get("ITERDEC_KERNELS") != "0"
    return _compiled(name, heads, head_width) if wanted else None


def only_predicts(model: nn.Module) -> bool:
    """Whether it needs neither gradients nor noise, which the kernels for prediction lack."""
    return not (model.training or torch.is_grad_enabled())


def addresses(tensors: Iterable[Tensor]) -> Tensor:
    """For a C struct of pointers. The caller must keep the tensors alive."""
    return torch.tensor([one.data_ptr() for one in tensors])


@cache
def _compiled(name: str, heads: int, head_width: int) -> Kernels | None:
    source = str(Path(__file__).with_name(f"{name}.c"))
    shape = f"-DHEADS={heads}", f"-DHEAD={head_width}", f"-DPADDING={PADDING}"
    try:
        if sys.platform == "darwin" and shutil.which("cc") == "/usr/bin/cc":
            # Without the developer tools, that is a stub which opens a dialog to install them.
            tools = os.fsdecode(_run("/usr/bin/xcode-select", "--print-path")).strip()
            if not Path(tools, "usr", "bin").is_dir():
                raise FileNotFoundError(tools)
        return Kernels(_library("cc", *FLAGS, *shape, source))
    except subprocess.TimeoutExpired:
        cause = f"the C compiler `cc` took over {COMPILE_SECONDS} s"
    except (OSError, subprocess.SubprocessError):
        cause = f"the C compiler `cc` {'failed' if shutil.which('cc') else 'is missing'}"
    note(
        f"{cause}, so PyTorch stands in for the compiled kernels; it is slower and rounds "
        "differently. ITERDEC_KERNELS=0 chooses it without this note"
    )
    return None


def _library(*command: str) -> ctypes.CDLL:
    # A cluster's machines may share a cache. The preprocessor's output holds the source, the
    # compiler's version and this processor's instructions, so each kind gets a file of its own.
    key = _digest(repr(FLAGS).encode() + _run(*command, "-E", "-P", "-dD"))
    # Loading a damaged library can kill the process, so its name holds its own digest too.
    with suppress(OSError):
        for kept in own_folder("kernels").glob(f"{key}-*.so"):
            if is_protected(kept) and kept.stem == f"{key}-{_digest(kept.read_bytes())}":
                return ctypes.CDLL(str(kept))
            kept.unlink()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        made = Path(folder) / f"{key}.so"
        _run(*command, "-o", str(made), "-lm")
        library, content = ctypes.CDLL(str(made)), made.read_bytes()
        with suppress(OSError):  # Without a cache, each process compiles for itself.
            kept = own_folder("kernels") / f"{key}-{_digest(content)}.so"
            with atomic_save(str(kept), part_file=Path(folder).name, file_perms=0o644) as file:
                file.write(content)
        return library


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _run(*command: str) -> bytes:
    return subprocess.run(
        command, input=b"", capture_output=True, check=True, timeout=COMPILE_SECONDS
    ).stdout


def _for_c(argument: Tensor | int) -> ctypes.c_void_p | ctypes.c_int64:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    fits = argument.is_cpu and argument.is_contiguous()
    if not fits or argument.dtype not in (torch.float32, torch.int64):
        raise TypeError("a kernel takes contiguous CPU tensors of float32 or int64")
    return ctypes.c_void_p(argument.data_ptr())
