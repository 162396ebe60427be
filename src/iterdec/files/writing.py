"""Pairs and traces as files that other toolkits, and `read_examples`, read as they were given."""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from iterdec.core.errors import InputError, about, quoted
from iterdec.files.atomic import replacing
from iterdec.files.delimited import Quoting, delimited_cell
from iterdec.files.pairs import files_written
from iterdec.files.sheets import DELIMITED, JSON_LINES, PARALLEL, suffix_of
from iterdec.files.tables import COLUMNS, label
from iterdec.files.text import LONG_LINE, MAX_LINE_CHARACTERS
from iterdec.files.workbooks import NEEDS_OPENPYXL, check_sheet_text

MAX_SHEET_ROWS = 2**20

Parts = Sequence[Any]
"""An example's source, any steps, and its target."""


def write_pairs(path: Path, pairs: Iterable[tuple[str, str]]) -> int:
    """Write sources and targets in the format that the path's suffix names, and count them."""
    suffix = suffix_of(path)
    if path.suffix.lower() == ".xlsx":
        return _write_workbook(path, pairs)
    if suffix in DELIMITED:
        line = partial(_delimited_line, "\t" if suffix == ".tsv" else ",")
        return _write_text(path, pairs, line, header=COLUMNS)
    if suffix in JSON_LINES:
        return _write_text(path, pairs, partial(_json_line, COLUMNS))
    if suffix in PARALLEL:
        return _write_text(path, pairs, _parallel_lines)
    raise InputError(
        f"{path}: unknown format; end the name in .xlsx, "
        "or in .tsv, .csv, .jsonl or .src, with or without .gz"
    )


def write_traces(path: Path, traces: Iterable[tuple[str, list[str], str]]) -> int:
    """Write sources, their step outputs and their targets as JSON Lines, and count them."""
    if suffix_of(path) not in JSON_LINES:
        raise InputError(f"{path}: traces are JSON Lines; end the name in .jsonl or .jsonl.gz")
    return _write_text(path, traces, partial(_json_line, ("source", "steps", "target")))


def _write_all(
    path: Path, examples: Iterable[Parts], write: Callable[[Parts], None], header: Parts
) -> int:
    if header:
        write(header)
    count = 0
    for count, example in enumerate(examples, start=1):
        with about(f"{path}, example {count}"):
            _check(*example)
            if header and set(map(label, example)) == set(header):
                raise InputError("it would be taken for a repeat of the header; use .jsonl")
            write(example)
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


def _write_text(
    path: Path, examples: Iterable[Parts], lines: Callable[[Parts], Parts], header: Parts = ()
) -> int:
    """`lines` gives an example's line in each of the format's files."""

    def write(example: Parts) -> None:
        for file, line in zip(files, lines(example), strict=True):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(LONG_LINE)
            if line.startswith("\ufeff"):
                raise InputError(
                    "a line would start with a byte-order mark; remove it or use .jsonl"
                )
            file.write(line.encode() + b"\n")

    with replacing(*files_written(path)) as files:
        return _write_all(path, examples, write, header)


def _delimited_line(separator: str, cells: Parts) -> list[str]:
    for text in cells:
        if re.search("\r|\n\ufeff", text):
            raise InputError(f"{quoted(text)} would not be read back unchanged; use .jsonl")
    # Toolkits split TSV at tabs and know nothing of quotes.
    quoting: Quoting = "never" if separator == "\t" else "where needed"
    return [separator.join(delimited_cell(text, separator, quoting) for text in cells)]


def _json_line(keys: Sequence[str], values: Parts) -> list[str]:
    return [json.dumps(dict(zip(keys, values, strict=True)), ensure_ascii=False)]


def _parallel_lines(pair: Parts) -> Parts:
    if found := re.search("[\r\n]", "".join(pair)):
        raise InputError(f"{quoted(found[0])} cannot be part of a line of text; use .jsonl")
    return pair


def _write_workbook(path: Path, pairs: Iterable[Parts]) -> int:
    try:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell
    except ImportError:
        raise InputError(f"{path}: {NEEDS_OPENPYXL}") from None
    book = Workbook(write_only=True)
    sheet = book.create_sheet("examples")
    numbers = itertools.count(1)

    def write(texts: Parts) -> None:
        if next(numbers) > MAX_SHEET_ROWS:
            raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows; use .csv or .jsonl")
        cells = [WriteOnlyCell(sheet) for _ in texts]
        for cell, text in zip(cells, texts, strict=True):
            check_sheet_text(text)
            cell.value = text or None
            cell.data_type, cell.number_format = "s", "@"  # Or Excel may evaluate or convert it.
        sheet.append(cells)

    with replacing(path) as (file,):
        with closing(sheet):  # Left open after a failure, it would complain when collected.
            count = _write_all(path, pairs, write, COLUMNS)
        # In memory, since after a full disk openpyxl leaves its archive open to fail again.
        book.save(content := io.BytesIO())
        file.write(content.getbuffer())
    return count
