"""Pairs and traces as files that other toolkits, and `read_examples`, read as they were given."""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from iterdec.core.errors import InputError, quoted
from iterdec.files.atomic import replacing
from iterdec.files.delimited import Quoting, delimited_cell
from iterdec.files.pairs import files_written
from iterdec.files.sheets import DELIMITED, JSON_LINES, PARALLEL, suffix_of
from iterdec.files.tables import COLUMNS
from iterdec.files.text import MAX_LINE_CHARACTERS
from iterdec.files.workbooks import NEEDS_OPENPYXL, check_sheet_text

MAX_SHEET_ROWS = 2**20

Write = Callable[..., None]
"""Writes one example, given as its parts."""


def write_pairs(path: Path, pairs: Iterable[tuple[str, str]]) -> int:
    """Write sources and targets in the format that the path's suffix names, and count them."""
    suffix = suffix_of(path)
    if path.suffix.lower() == ".xlsx":
        writer = _workbook(path)
    elif suffix in DELIMITED:
        writer = _delimited(path, "\t" if suffix == ".tsv" else ",")
    elif suffix in JSON_LINES:
        writer = _json_lines(path, COLUMNS)
    elif suffix in PARALLEL:
        writer = _parallel(path)
    else:
        raise InputError(
            f"{path}: unknown format; end the name in .xlsx, "
            "or in .tsv, .csv, .jsonl or .src, with or without .gz"
        )
    with writer as write:
        return _write_all(path, write, pairs)


def write_traces(path: Path, traces: Iterable[tuple[str, list[str], str]]) -> int:
    """Write sources, their step outputs and their targets as JSON Lines, and count them."""
    if suffix_of(path) not in JSON_LINES:
        raise InputError(f"{path}: traces are JSON Lines; end the name in .jsonl or .jsonl.gz")
    with _json_lines(path, ("source", "steps", "target")) as write:
        return _write_all(path, write, traces)


def _set_text(cell: Any, text: str) -> None:
    """Store text in a workbook's cell so that Excel neither evaluates nor converts it."""
    check_sheet_text(text)
    cell.value = text or None
    cell.data_type, cell.number_format = "s", "@"


def _write_all(path: Path, write: Write, examples: Iterable[Sequence[Any]]) -> int:
    count = 0
    for count, example in enumerate(examples, start=1):
        try:
            _check(*example)
            write(*example)
        except InputError as error:
            raise InputError(f"{path}, example {count}: {error}") from None
    if not count:
        raise InputError(f"{path}: no examples to write; choose data that has some")
    return count


def _check(source: str, *rest: str | list[str]) -> None:
    """Refuse what would not read back from any format."""
    if not source.strip():
        raise InputError("the source is empty; fill it in or remove it")
    if [] in rest:
        raise InputError("a trace with no steps; give it one or remove it")
    for part in (source, *rest):
        for text in [part] if isinstance(part, str) else part:
            if found := re.search("[\0\ud800-\udfff]", text):
                raise InputError(f"{quoted(found[0])} cannot be part of a line of text; replace it")


def _write_line(file: BinaryIO, line: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters; split it")
    if line.startswith("\ufeff"):
        raise InputError("a line would start with a byte-order mark; remove it or use .jsonl")
    file.write(line.encode() + b"\n")


def _below_header(write_row: Callable[[Sequence[str]], None]) -> Write:
    def write(*cells: str) -> None:
        if cells == COLUMNS:
            raise InputError("it would be taken for a repeat of the header; use .jsonl")
        write_row(cells)

    write_row(COLUMNS)
    return write


@contextmanager
def _delimited(path: Path, separator: str) -> Iterator[Write]:
    # Toolkits split TSV at tabs and know nothing of quotes.
    quoting: Quoting = "never" if separator == "\t" else "where needed"

    def cell(text: str) -> str:
        if re.search("\r|\n\ufeff", text):
            raise InputError(f"{quoted(text)} would not be read back unchanged; use .jsonl")
        return delimited_cell(text, separator, quoting)

    with replacing(path) as (file,):
        yield _below_header(lambda cells: _write_line(file, separator.join(map(cell, cells))))


@contextmanager
def _json_lines(path: Path, keys: Sequence[str]) -> Iterator[Write]:
    def write(*values: object) -> None:
        _write_line(file, json.dumps(dict(zip(keys, values, strict=True)), ensure_ascii=False))

    with replacing(path) as (file,):
        yield write


@contextmanager
def _parallel(path: Path) -> Iterator[Write]:
    def write(source: str, target: str) -> None:
        if found := re.search("[\r\n]", source + target):
            raise InputError(f"{quoted(found[0])} cannot be part of a line of text; use .jsonl")
        _write_line(sources, source)
        _write_line(targets, target)

    with replacing(*files_written(path)) as (sources, targets):
        yield write


@contextmanager
def _workbook(path: Path) -> Iterator[Write]:
    try:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell
    except ImportError:
        raise InputError(f"{path}: {NEEDS_OPENPYXL}") from None
    book = Workbook(write_only=True)
    sheet = book.create_sheet("examples")
    numbers = itertools.count(1)

    def write_row(texts: Sequence[str]) -> None:
        if next(numbers) > MAX_SHEET_ROWS:
            raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows; use .csv or .jsonl")
        cells = [WriteOnlyCell(sheet) for _ in texts]
        for cell, text in zip(cells, texts, strict=True):
            _set_text(cell, text)
        sheet.append(cells)

    with replacing(path) as (file,):
        with closing(sheet):  # Left open after a failure, it would complain when collected.
            yield _below_header(write_row)
        # In memory, since after a full disk openpyxl leaves its archive open to fail again.
        book.save(content := io.BytesIO())
        file.write(content.getbuffer())
