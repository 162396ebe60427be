"""Lines of text from a user's file or pipe, however it was encoded or compressed."""

import codecs
import io
import itertools
import os
import re
import select
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from iterdec.core.errors import InputError

Record = TypeVar("Record")

MAX_LINE_CHARACTERS = 2**20
MAX_FILE_BYTES = 256 * 2**20
MAX_FILE_LINES = 5_000_000

NOT_TEXT = "not valid UTF-8 or UTF-16 text; save the file as UTF-8"

_CHUNK_BYTES = 2**16
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVE = rb"PK\x03\x04|\xd0\xcf\x11\xe0|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"
_WIDE_ENCODINGS = {  # A byte-order mark, or else the zero bytes that pad ASCII.
    "utf-32-le": rb"\xff\xfe\0\0|[\t-~]\0\0\0",
    "utf-32-be": rb"\0\0\xfe\xff|\0\0\0[\t-~]",
    "utf-16-le": rb"\xff\xfe|([\t-~]\0){2}",
    "utf-16-be": rb"\xfe\xff|(\0[\t-~]){2}",
}


def read_lines(path: Path) -> list[str]:
    """Every line of a file, blank ones too. The first line that cannot be read is an error."""
    lines: list[str] = []
    with open_binary(path) as file:
        check_size(path, os.fstat(file.fileno()).st_size)
        unpacked = 0
        for number, line in enumerate(stream_lines(file, str(path)), start=1):
            if isinstance(line, InputError):
                raise line_error(path, number, line)
            unpacked += len(line)
            check_size(path, unpacked, number)
            lines.append(line)
    return lines


def read_records(path: Path, parse: Callable[[str], Record], form: str) -> list[Record]:
    """What `parse` makes of each line that is not blank. There must be one, of this `form`."""
    records = []
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            try:
                records.append(parse(line))
            except InputError as error:
                raise line_error(path, number, error) from None
    if not records:
        raise InputError(f"{path}: no examples; write each line as {form}")
    return records


def stream_lines(stream: BinaryIO, name: str) -> Iterator[str | InputError]:
    """Each line as soon as it has arrived, without its line end."""
    return itertools.chain.from_iterable(stream_bursts(stream, name))


def stream_bursts(stream: BinaryIO, name: str) -> Iterator[list[str | InputError]]:
    """The lines that each read of the stream completes.

    A bad line is yielded as an error, so that the others keep their place. A fault of the whole
    stream, such as broken gzip, is raised.
    """
    with _unpacked(stream, name) as (encoding, chunks):
        for lines in _split_lines(_decode(chunks, encoding)):
            yield list(map(_checked, lines))


def would_wait(stream: BinaryIO) -> bool:
    """Whether a read may block. Where that cannot be told, as for a pipe on Windows, it may."""
    try:
        return not select.select([stream], [], [], 0)[0]
    except (OSError, ValueError):
        return True


@dataclass(frozen=True)
class Verbatim:
    """A file's lines in a form that gives its bytes back, even those that are not text."""

    lines: list[str]
    """With their byte-order marks and line ends."""
    encoding: str

    def encode(self, text: str) -> bytes:
        return text.encode(self.encoding, _lossless(self.encoding))


def read_verbatim(path: Path) -> Verbatim:
    """Every line of a file that is to be edited. Undecodable bytes become lone surrogates."""
    data = bytearray()
    with open_binary(path) as file, _unpacked(file, str(path)) as (encoding, chunks):
        for chunk in chunks:
            data += chunk
            check_size(path, len(data))
    check_size(path, len(data), max(data.count(b"\n"), data.count(b"\r")))
    try:
        text = data.decode(encoding, _lossless(encoding))
    except UnicodeDecodeError:
        raise InputError(f"{path}: {NOT_TEXT}") from None
    return Verbatim(io.StringIO(text, newline="").readlines(), encoding)


def is_text(text: str) -> bool:
    return re.search("[\0\ud800-\udfff]", text) is None


def open_binary(path: Path) -> BinaryIO:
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


def line_error(path: Path, line: int, problem: str | InputError) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


def _lossless(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"


@contextmanager
def _unpacked(stream: BinaryIO, name: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    """A stream's encoding and its bytes without gzip. Faults in reading them name the stream."""
    read = getattr(stream, "read1", stream.read)  # A buffered `read` waits for a full chunk.
    try:
        head, chunks = _peek(iter(lambda: read(_CHUNK_BYTES), b""))
        if head.startswith(_GZIP):
            head, chunks = _peek(_gunzip(chunks))
        if re.match(_OTHER_ARCHIVE, head):
            raise InputError(f"{name}: a workbook or an archive, not text; save it as UTF-8 text")
        wide = (encoding for encoding, start in _WIDE_ENCODINGS.items() if re.match(start, head))
        yield next(wide, "utf-8"), chunks
    except (zlib.error, EOFError):
        raise InputError(f"{name}: the gzip data is damaged or cut short; copy it again") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror}); check the file") from None


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell the format by, and the whole stream again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 4 or (head.isascii() and head.endswith((b"\n", b"\r"))):
            break
    return head, itertools.chain([head], chunks)


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        while chunk:
            if member.eof:  # Files joined with `cat` hold several members.
                member = zlib.decompressobj(wbits=31)
            yield member.decompress(chunk, _CHUNK_BYTES)
            chunk = member.unused_data if member.eof else member.unconsumed_tail
    if not member.eof:
        raise EOFError


def _decode(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Undecodable bytes become NUL, which no text holds, so they spoil only their own line."""
    codecs.register_error("iterdec.nul", lambda error: ("\0", error.end))
    decoder = codecs.getincrementaldecoder(encoding)("iterdec.nul")
    yield from map(decoder.decode, chunks)  # Even if empty, so that the caller sees every read.
    yield decoder.decode(b"", final=True)


def _split_lines(texts: Iterable[str]) -> Iterator[list[str]]:
    """Split at LF, CRLF and CR. A line past the limit comes at once, without its remainder."""
    line, after_cr, skipping = "", False, False
    for text in texts:
        # A CR ends its line without waiting to see whether an LF follows.
        *ended, rest = re.split(r"\r\n?|\n", text.removeprefix("\n") if after_cr else text)
        after_cr = text.endswith("\r") if text else after_cr
        lines = []
        for part in ended:
            if not skipping:
                lines.append(line + part)
            line, skipping = "", False
        if not skipping:
            line += rest
        if len(line) > MAX_LINE_CHARACTERS:
            lines.append(line)
            line, skipping = "", True
        yield lines
    if line.lstrip("\ufeff"):
        yield [line]


def _checked(line: str) -> str | InputError:
    if "\0" in line:
        return InputError(NOT_TEXT)
    if len(line) > MAX_LINE_CHARACTERS:
        return InputError(f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters; split it")
    return line.lstrip("\ufeff")  # On any line, since `cat` leaves each file's byte-order mark.
