"""Lines of text from a user's file or pipe, however it was encoded or compressed."""

import codecs
import gzip
import io
import json
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

from iterdec.core.errors import InputError, about
from iterdec.core.notes import note
from iterdec.core.steps import Example

MAX_LINE_CHARACTERS = 2**20
MAX_FILE_BYTES = 256 * 2**20
MAX_FILE_LINES = 5_000_000

NOT_TEXT = "not valid UTF-8 or UTF-16 text; save the file as UTF-8"
LONG_LINE = f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters; split it"

_CHUNK_BYTES = 2**16
_TELLS_FORMAT = re.compile(rb"(?s).{4}|[\t-~]*\n").match  # A short line must not wait for more.
_OTHER_ARCHIVE = rb"PK\x03\x04|\xd0\xcf\x11\xe0|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"

_piped: ContextVar[dict[Path, bytes] | None] = ContextVar("piped", default=None)


def read_lines(path: Path) -> list[str]:
    """Every line of a file, blank ones too. The first line that cannot be read is an error."""
    return read_verbatim(path).checked()


def read_records(path: Path, parse: Callable[[str], Example], form: str) -> list[Example]:
    """What `parse` makes of each line that is not blank. There must be one, of this `form`."""
    records = []
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            with about(f"{path}, line {number}"):
                records.append(replace(parse(line), line=number))
    if not records:
        raise InputError(f"{path}: no examples; write each line as {form}")
    return records


def stream_lines(
    stream: BinaryIO, name: str, before_read: Callable[[], None] = lambda: None
) -> Iterator[str | InputError]:
    """Each line as soon as it has arrived, without its line end.

    A bad line is yielded as an error, so that the others keep their place. A fault of the whole
    stream, such as broken gzip, is raised. `before_read` is called whenever the lines that have
    arrived are used up.
    """
    # Undecodable bytes become NUL, which no text holds, so they spoil only their own line.
    codecs.register_error("iterdec.nul", lambda error: ("\0", error.end))
    with _unpacked(stream, name, before_read) as (data, encoding):
        text = io.TextIOWrapper(
            cast(BinaryIO, data), encoding, "iterdec.nul", _newline(data, encoding)
        )
        while (line := text.readline(MAX_LINE_CHARACTERS + len("\r\n"))) not in ("", "\ufeff"):
            yield _checked(line)
            while line and not line.endswith("\n"):  # The rest of a line that is past the limit.
                line = text.readline(_CHUNK_BYTES)
        _note_mixed_ends(name, text)


def bare(line: str) -> str:
    """A line without its end, and without the byte-order mark that `cat` may leave on any line."""
    return line.lstrip("\ufeff").rstrip("\r\n")


def as_read(line: str) -> str:
    """A line's text. A CR that did not end it is white space."""
    return bare(line).replace("\r", " ")


@dataclass(frozen=True)
class Verbatim:
    """A file's lines in a form that gives its bytes back, even those that are not text."""

    path: Path
    lines: list[str]
    """With their byte-order marks and line ends."""
    encoding: str

    def checked(self) -> list[str]:
        """The text of each line. The first that cannot be read is an error."""
        lines = []
        whole = (one for one in self.lines if one != "\ufeff")  # That is an empty file.
        for number, line in enumerate(map(_checked, whole), start=1):
            if isinstance(line, InputError):
                raise line_error(self.path, number, line)
            lines.append(line)
        return lines

    def edit(self, number: int, change: Callable[[str], str]) -> None:
        """Change a line between its byte-order mark and its end."""
        old = bare(whole := self.lines[number - 1])
        self.lines[number - 1] = whole.replace(old, change(old), 1)

    def save(self, file: BinaryIO) -> None:
        file.writelines(one.encode(self.encoding, _lossless(self.encoding)) for one in self.lines)


def read_verbatim(path: Path) -> Verbatim:
    """Every line of a file. Undecodable bytes become lone surrogates."""
    data = io.BytesIO()
    with open_binary(path) as file, _unpacked(file, str(path)) as (unpacked, encoding):
        newline = _newline(unpacked, encoding)
        while data.write(unpacked.read(_CHUNK_BYTES)):
            check_size(path, data.tell())
    data.seek(0)
    text = io.TextIOWrapper(data, encoding, _lossless(encoding), newline or "")
    try:
        lines = list(islice(text, MAX_FILE_LINES + 1))
    except UnicodeDecodeError:
        readable = data.getvalue().decode(encoding, "replace").partition("\ufffd")[0]
        raise line_error(path, readable.count("\n") + 1, NOT_TEXT) from None
    check_size(path, 0, len(lines))
    _note_mixed_ends(str(path), text)
    return Verbatim(path, lines, encoding)


def is_text(text: str) -> bool:
    return re.search("[\0\ud800-\udfff]", text) is None


def is_pipe(path: Path) -> bool:
    try:
        return stat.S_ISFIFO(path.stat().st_mode)
    except (OSError, ValueError):  # Opening it will say why.
        return False


@contextmanager
def reading_pipes_once() -> Iterator[None]:
    """Inside, a pipe can be opened again and again, like a file."""
    token = _piped.set({} if (held := _piped.get()) is None else held)
    try:
        yield
    finally:
        _piped.reset(token)


def open_binary(path: Path) -> BinaryIO:
    if (held := _piped.get()) is not None and path not in held and is_pipe(path):
        with open_stream(path) as pipe:
            held[path] = pipe.read(MAX_FILE_BYTES + 1)
    return open_stream(path)


def open_stream(path: Path) -> BinaryIO:
    """A file, or a pipe as its bytes arrive, unless `open_binary` has read them already."""
    if path in (held := _piped.get() or {}):
        check_size(path, len(held[path]))
        return io.BytesIO(held[path])
    try:
        return path.open("rb")
    except (FileNotFoundError, ValueError):  # The second is for a NUL in the path.
        problem = "no such file; check the path"
    except OSError as error:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            problem = "a folder, not a file; name a file inside it"
        else:
            problem = f"cannot be opened ({error.strerror}); check the path and its permissions"
    raise InputError(f"{path}: {problem}")


def check_size(path: Path, size: int, lines: int = 0) -> None:
    """Refuse a file that is too large to hold in memory."""
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    if lines > MAX_FILE_LINES:
        raise InputError(f"{path}: more than the limit of {MAX_FILE_LINES:,} lines; split it")


def filled_length(lines: Iterable[str]) -> int:
    """The number of lines up to the last that is not blank."""
    return max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)


def line_error(path: Path | str, line: int, problem: str | InputError) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


def _lossless(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def _chunks(stream: BinaryIO, name: str, before_read: Callable[[], None]) -> Iterator[bytes]:
    read = getattr(stream, "read1", stream.read)  # A buffered `read` waits for a full chunk.
    while True:
        before_read()
        try:
            chunk = read(_CHUNK_BYTES)
        except OSError as error:
            raise InputError(f"{name}: cannot be read ({error.strerror}); check the file") from None
        if not chunk:
            return
        yield chunk


class _Peekable(io.RawIOBase):
    """Chunks as a stream whose start can be looked at, even if a pipe gives it byte by byte."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._ahead = chunks, b""

    def head(self, enough: Callable[[bytes], object]) -> bytes:
        while not enough(self._ahead) and (chunk := next(self._chunks, b"")):
            self._ahead += chunk
        return self._ahead

    def readinto(self, buffer: Any) -> int:
        ahead = self.head(bool)
        size = min(len(ahead), len(buffer))
        buffer[:size], self._ahead = ahead[:size], ahead[size:]
        return size

    def readable(self) -> bool:
        return True


@contextmanager
def _unpacked(
    stream: BinaryIO, name: str, before_read: Callable[[], None] = lambda: None
) -> Iterator[tuple[_Peekable, str]]:
    """The bytes without gzip, and their encoding, which leaves a byte-order mark in the text."""
    data = _Peekable(_chunks(stream, name, before_read))
    try:
        if data.head(_TELLS_FORMAT).startswith(b"\x1f\x8b"):
            data = _Peekable(iter(gzip.GzipFile(fileobj=cast(BinaryIO, data)).read1, b""))
        head = data.head(_TELLS_FORMAT)
        if re.match(_OTHER_ARCHIVE, head):
            raise InputError(f"{name}: a workbook or an archive, not text; save it as UTF-8 text")
        encoding = json.detect_encoding(head).removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if head.startswith(codecs.BOM_LE) else "-be"
        yield data, encoding
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{name}: the gzip data is damaged or cut short; copy it again") from None


def _newline(data: _Peekable, encoding: str) -> str | None:
    """Only LF ends lines, unless the first line ends in a lone CR. Then every line end does."""

    def after_first_line(head: bytes) -> str:
        return re.sub(r"\A[^\r\n]*\r*", "", head.decode(encoding, "ignore"))

    head = data.head(lambda head: len(head) > MAX_LINE_CHARACTERS or after_first_line(head))
    return "\n" if after_first_line(head).startswith("\n") else None


def _note_mixed_ends(name: str, text: io.TextIOBase) -> None:
    if isinstance(text.newlines, tuple) and "\r" in text.newlines:
        note(
            f"{name}: its first line ends in a lone CR, so both CR and LF end its lines; "
            "if that CR is a stray one, remove it"
        )


def _checked(line: str) -> str | InputError:
    if not is_text(line):
        return InputError(NOT_TEXT)
    if len(line.removesuffix("\n").removesuffix("\r")) > MAX_LINE_CHARACTERS:
        return InputError(LONG_LINE)
    return as_read(line)
