import gzip
import io
import itertools
import os
import tracemalloc
from types import SimpleNamespace

import pytest

from iterdec.core.errors import InputError
from iterdec.files import text
from iterdec.files.text import MAX_LINE_CHARACTERS, read_lines, stream_lines

LINES = ["café 表 😀", "", "a\u2028b\u2029c\x85d\fe", " padded\t", ""]
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


class Trickle(io.BytesIO):
    def read1(self, size):
        return self.read(1)


def lines_of(data, stream=io.BytesIO):
    lines = stream_lines(stream(data), "input")
    return [None if isinstance(line, InputError) else line for line in lines]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_way_a_file_is_saved_or_arrives_changes_no_line(encoding, end):
    for bom, pack, stream in itertools.product(
        ["", "\ufeff"], [bytes, gzip.compress], [io.BytesIO, Trickle]
    ):
        data = pack((bom + end.join(LINES) + end).encode(encoding))
        assert lines_of(data, stream) == LINES


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\n", [""]),
        (b"a", ["a"]),
        (b"a\r\n\nb\r\r\nc", ["a", "", "b", "c"]),
        (b"a\r\r\nb\r\r\n", ["a", "b"]),
        (b"a\nb\rc\n\rd\n", ["a", "b c", " d"]),
        ("ऊ\u0d0a\r\nb\rc".encode("utf-16"), ["ऊ\u0d0a", "b c"]),
        (b"a\r\rb\nc\r\nd", ["a", "", "b", "c", "d"]),
        ("a\n".encode("utf-8-sig") * 2, ["a", "a"]),
        (gzip.compress(b"a\nb", mtime=0) + gzip.compress(b"c\n", mtime=0), ["a", "bc"]),
        (b"a\ncaf\xe9\nb\0\nc\n\xc3", ["a", None, None, "c", None]),
        ("a\n\ud800\nb\n".encode("utf-16", "surrogatepass") + b"c", ["a", None, "b", None]),
        ("\ufffd\n".encode(), ["\ufffd"]),
    ],
)
def test_every_line_keeps_its_place(data, lines):
    assert lines_of(data) == lines
    assert lines_of(data, Trickle) == lines


def test_a_line_comes_before_the_next_is_written():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)  # Reading ahead then fails the test, where it would hang.
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as writer:
        lines = stream_lines(pipe, "input")
        for sent, line in [(b"\n", ""), (b"a\r\n", "a"), (b"b\nc", "b")]:
            writer.write(sent)
            assert next(lines) == line


def test_a_line_past_the_limit_is_skipped_without_being_held():
    longest = "a" * MAX_LINE_CHARACTERS
    assert lines_of(f"{longest}\n{longest}a\nb".encode()) == [longest, None, "b"]
    assert lines_of(f"b\r\n{longest}\r\n{longest}\r\rc\r\nb".encode()) == ["b", longest, None, "b"]

    data = gzip.compress(b"a" * (12 * MAX_LINE_CHARACTERS) + b"\r\nb\n", compresslevel=1)
    tracemalloc.start()
    lines = lines_of(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert lines == [None, "b"]
    assert peak < 4 * MAX_LINE_CHARACTERS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\ncafé\n".encode("cp1252"), "data.txt, line 2: not valid UTF-8.*save the file as UTF-8"),
        (bytes(range(256)), "data.txt, line 1: not valid UTF-8"),
        (gzip.compress(b"a\n" * 99, mtime=0)[:-5], "data.txt: the gzip data is damaged"),
        (b"\x1f\x8bjunk junk junk", "data.txt: the gzip data is damaged"),
        (b"PK\x03\x04\n", "data.txt: a workbook or an archive"),
    ],
)
def test_what_is_not_text_is_refused(tmp_path, data, message):
    path = tmp_path / "data.txt"
    path.write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_lines(path)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "no such file"), (".", "a folder"), ("a" * 300, "cannot be opened")],
)
def test_what_cannot_be_opened_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path / name)


@pytest.mark.parametrize(
    "data",
    [b"\0" * 101, gzip.compress(b"a" * 101, mtime=0), b"\n" * 11],
    ids=["stored", "packed", "lines"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, monkeypatch, data):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(text, "MAX_FILE_LINES", 10)
    path = tmp_path / "data.txt"
    path.write_bytes(data)
    with pytest.raises(InputError, match="the limit of"):
        read_lines(path)


def test_the_caller_hears_of_every_read_even_of_half_a_character():
    reads, events = iter([b"a b c\nd\n", b"\xc3", b"\xa9\n"]), []
    stream = SimpleNamespace(read=lambda size: next(reads, b""))
    for line in stream_lines(stream, "pipe", lambda: events.append(None)):
        events.append(line)
    assert events == [None, "a b c", "d", None, None, "é", None]


def test_utf_16_that_is_cut_short_names_its_last_line(tmp_path):
    (path := tmp_path / "a.txt").write_bytes("one\ntwo\nthree".encode("utf-16")[:-1])
    with pytest.raises(InputError, match="line 3: not valid"):
        read_lines(path)
