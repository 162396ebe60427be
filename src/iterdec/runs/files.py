"""Files that are written whole or not at all, and that show it if they are damaged later."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from iterdec.errors import InputError
from iterdec.settings import describe

T = TypeVar("T")

PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    # `tempfile` would make the file private; a plain `open` follows the umask.
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise damaged(path, error.strerror) from None


def parse(path: Path, content: bytes | str, kind: type[T]) -> T:
    """JSON from the file at `path`, checked against a type."""
    if isinstance(content, bytes):
        content = content.removeprefix(b"\xef\xbb\xbf")  # Left by some editors.
    try:
        return TypeAdapter(kind).validate_json(content)
    except ValidationError as error:
        raise damaged(path, describe(error)) from None


def write_tensors(path: Path, tensors: Mapping[str, Tensor], note: str = "") -> None:
    # Copies, since safetensors refuses tensors that share memory, as a GRU's weights may.
    copies = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()
    }
    metadata = {"note": note, "sha256": _digest(copies, note)}
    write_atomically(path, safetensors.torch.save(copies, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors and the note that `write_tensors` was given."""
    if not path.is_file():
        raise damaged(path, "no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError):
        raise damaged(path, "not a readable safetensors file") from None
    note = metadata.get("note", "")
    if metadata.get("sha256") != _digest(tensors, note):
        raise damaged(path, "its checksum does not match")
    return tensors, note


def damaged(path: Path, cause: str | None) -> InputError:
    return InputError(f"{path}: the run is damaged ({cause}); copy it again, or train it anew")


def _digest(tensors: Mapping[str, Tensor], note: str) -> str:
    digest = hashlib.sha256(note.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
