"""Files that are written whole or not at all, and are no more open than what they are made from."""

import gzip
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from iterdec.core.errors import InputError

PARTIAL = ".partial"

_originals: ContextVar[tuple[os.stat_result, ...]] = ContextVar("originals", default=())


@contextmanager
def as_private_as(paths: Iterable[Path]) -> Iterator[None]:
    """What is written inside can be read only by those who can read all of these files."""
    found = list(_originals.get())
    for path in paths:
        with suppress(OSError, ValueError):  # Whatever reads it will say why.
            found.append(path.stat())
    token = _originals.set(tuple(found))
    try:
        yield
    finally:
        _originals.reset(token)


def keeping_privacy(job: Callable[[], None]) -> Callable[[], None]:
    """The job, for another process to do as privately as this one would."""
    return partial(_privately, _originals.get(), job)


def _privately(originals: tuple[os.stat_result, ...], job: Callable[[], None]) -> None:
    _originals.set(originals)
    job()


@contextmanager
def drafting(path: Path, draft: str) -> Iterator[BinaryIO]:
    """A file named `draft` until it is complete. It keeps the permissions of one it replaces."""
    unfinished = path.with_name(draft)
    unfinished.unlink(missing_ok=True)
    # Narrow from the start, since whoever has opened a file can go on reading it.
    kept = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    mode = (0o666 if kept is None else kept) & _allowed(path.parent)
    try:
        with open(unfinished, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if kept is not None:
                unfinished.chmod(mode)  # Whatever the umask.
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Files, gzipped if so named, that take these paths only once all of them are complete."""
    try:
        with ExitStack() as saving, ExitStack() as packing:
            files = []
            for path in paths:
                if path.exists() and not path.is_file():
                    kind = "a folder" if path.is_dir() else "a device or a pipe"
                    raise InputError(f"{path}: {kind}, not a file; choose another name")
                target = real_path(path)  # A link stays a link.
                target.parent.mkdir(parents=True, exist_ok=True)
                # Another process may be writing the same path, so the draft's name is random.
                file = saving.enter_context(drafting(target, f".{secrets.token_hex(8)}{PARTIAL}"))
                packing.callback(file.flush)  # A full disk shows before any file is replaced.
                if path.suffix.lower() == ".gz":
                    packed = gzip.GzipFile(path.name, "wb", compresslevel=6, fileobj=file, mtime=0)
                    file = cast(BinaryIO, packing.enter_context(packed))
                files.append(file)
            yield files
    except OSError as error:
        remedy = "check the path, its permissions and the free space"
        raise InputError(f"{paths[0]}: cannot be written ({error.strerror}); {remedy}") from error


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises at a loop of links.


def _allowed(folder: Path) -> int:
    """The permissions that a new file in this folder may have."""
    about, allowed = folder.stat(), 0o7777
    inherits = about.st_mode & stat.S_ISGID or not hasattr(os, "getegid")
    group = about.st_gid if inherits else os.getegid()
    for original in _originals.get():
        if not original.st_mode & stat.S_IROTH:
            allowed &= ~stat.S_IRWXO
        if not original.st_mode & (stat.S_IRGRP if original.st_gid == group else stat.S_IROTH):
            allowed &= ~stat.S_IRWXG
    return allowed
