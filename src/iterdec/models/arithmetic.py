"""Torch's global settings for arithmetic: ours while we compute, and the caller's afterwards."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch


@contextmanager
def computing_on(threads: int) -> Iterator[None]:
    """Compute on this many CPU threads, without subnormal numbers, and without TF32 in cuDNN."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with _without_subnormals(threads), _without_tf32():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _without_subnormals(threads: int) -> Iterator[None]:
    """A model that is sure of itself has many such gradients, which halve an Intel CPU's speed.

    Each thread has its own setting, and a new thread inherits that of the one that starts it.
    """
    own = _flushes()
    before: dict[int, bool] = {}

    def flush() -> None:
        before[threading.get_native_id()] = _flushes()
        torch.set_flush_denormal(True)

    def restore() -> None:
        torch.set_flush_denormal(before.get(threading.get_native_id(), own))

    _on_all_threads_or_none(flush, threads)
    try:
        yield
    finally:
        _on_all_threads_or_none(restore, threads)


def _flushes() -> bool:
    return sys.float_info.min / 2 == 0  # Torch has no way to ask.


def _on_all_threads_or_none(action: Callable[[], None], threads: int) -> None:
    if threads == 1:
        action()
    elif parallel := _openmp_parallel():
        parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: action()), None, threads, 0)


@cache
def _openmp_parallel() -> Callable[..., object] | None:
    """What `#pragma omp parallel` calls, which is the only way to reach torch's worker threads."""
    if torch.backends.openmp.is_available():
        return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)  # Not on Windows.
    return None


@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default, cuDNN's recurrent layers round float32 to 10 bits."""
    if not torch.cuda.is_available():
        yield
        return
    cudnn: Any = torch.backends.cudnn
    exact: bool | str
    try:
        flags, name, exact, before = cudnn, "allow_tf32", False, cudnn.allow_tf32
    except RuntimeError:  # The caller uses the flags of torch 2.9, which must not mix with it.
        flags, name, exact, before = cudnn.rnn, "fp32_precision", "ieee", cudnn.rnn.fp32_precision
    setattr(flags, name, exact)
    try:
        yield
    finally:
        setattr(flags, name, before)
