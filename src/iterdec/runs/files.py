"""The contents of a run's files, which show it if they are damaged."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import safetensors
from pydantic import TypeAdapter, ValidationError

from iterdec.core.errors import InputError, describe

T = TypeVar("T")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise damaged(path, error.strerror) from None


@cache
def adapter(kind: type[T]) -> TypeAdapter[T]:
    """Kept, since building one takes far longer than reading or writing a manifest with it."""
    return TypeAdapter(kind)


def parse(path: Path, content: bytes | str, kind: type[T]) -> T:
    """JSON from the file at `path`, checked against a type."""
    if isinstance(content, bytes):
        content = content.removeprefix(b"\xef\xbb\xbf")  # Left by some editors.
    try:
        return adapter(kind).validate_json(content)  # type: ignore[arg-type]  # Types do hash.
    except ValidationError as error:
        raise damaged(path, describe(error)) from None


def read_json(path: Path, kind: type[T]) -> T:
    """A file of JSON, which is gzipped if it is named so."""
    content = read_bytes(path)
    try:
        return parse(path, gzip.decompress(content) if path.suffix == ".gz" else content, kind)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise damaged(path, "not readable gzip") from None


def tensor_bytes(save: Callable[..., bytes], tensors: object, note: str = "") -> bytes:
    """`save` is that of safetensors for the tensors' library."""
    return save(tensors, {"note": note, "sha256": _digest(save(tensors), note)})


def read_tensors(path: Path, load: Callable[[bytes], T]) -> tuple[T, str]:
    """The tensors and the note that `tensor_bytes` was given."""
    content = read_bytes(path)  # Once, since training may replace the file at any moment.
    try:
        tensors = load(content)
    except (safetensors.SafetensorError, KeyError):  # The second is for an unknown type.
        raise damaged(path, "not a readable safetensors file") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.get("__metadata__") or {}
    note = metadata.get("note", "")
    if metadata.get("sha256") != _digest(content, note):
        raise damaged(path, "its checksum does not match")
    return tensors, note


def damaged(path: Path, cause: str | None) -> InputError:
    return InputError(f"{path}: the run is damaged ({cause}); copy it again, or train it anew")


def _digest(content: bytes, note: str) -> str:
    digest = hashlib.sha256(note.encode())
    for name, tensor in sorted(safetensors.deserialize(content)):
        digest.update(name.encode() + tensor["data"])
    return digest.hexdigest()
