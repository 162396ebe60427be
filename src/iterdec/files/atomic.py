"""Files that are written whole or not at all."""

import gzip
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from boltons.fileutils import atomic_save

from iterdec.core.errors import InputError

PARTIAL = ".partial"


@contextmanager
def drafting(path: Path, draft: str) -> Iterator[BinaryIO]:
    """A file named `draft` until it is complete. It keeps the permissions of one it replaces."""
    folder = path.parent.resolve()  # boltons would take `link/..` for the folder of the link.
    saver = atomic_save(folder / path.name, part_file=draft, overwrite_part=True)
    try:
        with saver as file:
            yield file
    finally:  # If the last write finds the disk full, boltons leaves the draft behind, and open.
        if saver.part_file:
            with suppress(OSError):
                saver.part_file.close()
            (folder / draft).unlink(missing_ok=True)


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Files, gzipped if so named, that take these paths only once all of them are complete."""
    try:
        with ExitStack() as saving, ExitStack() as packing:
            files = []
            for path in paths:
                if path.is_dir():
                    raise InputError(f"{path}: a folder, not a file; choose another name")
                path.parent.mkdir(parents=True, exist_ok=True)
                # Another process may be writing the same path, so the draft's name is random.
                file = saving.enter_context(drafting(path, f".{secrets.token_hex(8)}{PARTIAL}"))
                packing.callback(file.flush)  # A full disk shows before any file is replaced.
                if path.suffix.lower() == ".gz":
                    packed = gzip.GzipFile(path.name, "wb", compresslevel=6, fileobj=file, mtime=0)
                    file = cast(BinaryIO, packing.enter_context(packed))
                files.append(file)
            yield files
    except OSError as error:
        remedy = "check the path, its permissions and the free space"
        raise InputError(f"{paths[0]}: cannot be written ({error.strerror}); {remedy}") from error
