"""Each format of table as rows with their places, and a way to save it with their answers.

Text files are not written anew: each row gains its cells, so every other byte stays as it was.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from iterdec.core.errors import InputError, about, quoted
from iterdec.files import conllu, formulas, lexicons
from iterdec.files.delimited import delimited_cell, split_rows
from iterdec.files.records import array_items, is_array, parse_record
from iterdec.files.tables import (
    Row,
    Table,
    Wanted,
    find_table,
    header_separator,
    is_number,
    label,
    note_reading,
)
from iterdec.files.text import Verbatim, as_read, bare, is_pipe, open_binary, read_verbatim
from iterdec.files.workbooks import read_sheet

DELIMITED = (".tsv", ".csv")
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")
PARALLEL = (".src", ".tgt")

NO_ROWS = "no rows to answer; add a source"

Cell = str | float | bool | None
Added = dict[str, Cell]
"""A row's new cells, by the names of their columns."""


class Cells(list[str]):
    """A table's row, with only the wanted columns."""


class Placed(NamedTuple):
    place: str
    line: int
    row: object
    """`Cells`, a `Record`, any other JSON value, or the error that stands for one."""
    at: Any = None
    """What its sheet's `put` knows it by."""


class Sheet(NamedTuple):
    rows: Iterable[Placed]
    """They are read as they are needed, and only once."""
    put: Callable[[Any, Added], None] = lambda *_: None
    save: Callable[[BinaryIO], None] = lambda _: None
    table: Table | None = None
    """None if each row names its own cells."""
    lists_targets: bool = False
    """Whether the format itself splits the targets into tokens."""


def open_sheet(
    path: Path, columns: Wanted, wanted: Wanted, keep_spaces: bool, added: Sequence[str] = ()
) -> Sheet:
    """A file's rows, with the `wanted` ones of a run's `columns`, and room for those `added`."""
    if (suffix := format_of(path)) in WORKBOOKS:
        return _workbook(path, wanted, added)
    if suffix in PARQUET:
        return _parquet(path)
    text = read_verbatim(path)
    if suffix == ".json" and is_array(next((one for one in text.lines if bare(one).strip()), "")):
        return _array(text)
    # A line that is not text spoils a file of examples, but only its own answer.
    lines = text.checked() if _has_target(wanted) else [*map(as_read, text.lines)]
    if suffix == conllu.SUFFIX:
        return _treebank(text, conllu.table(path, lines, wanted), columns, added)
    # A `.dict` file that has a header is a table like any other.
    if suffix == lexicons.SUFFIX and not header_separator(path, lines[:1], columns):
        if added:
            raise InputError(f"{path}: a dictionary has no room for a column; leave out --out")
        table = lexicons.table(path, lines, wanted)
        return Sheet(_body(path, table), table=table, lists_targets=table.columns[-1] > 0)
    if is_json_lines(path, lines):
        return _json_lines(text, lines)
    return _delimited(text, lines, wanted, keep_spaces)


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, whatever its letter case and compression."""
    return unzipped(path).suffix.lower()


def format_of(path: Path) -> str:
    """A file's suffix or, for a pipe that has none, the one that its content calls for."""
    if (suffix := suffix_of(path)) or not is_pipe(path):
        return suffix
    with open_binary(path) as file:
        if binary := {b"PAR1": PARQUET[0], b"PK\3\4": WORKBOOKS[0]}.get(file.read(4)):
            return binary
    text = "\n".join(map(bare, read_verbatim(path).lines))
    if re.match(r"(#.*\n)+1(-\d+)?(\t[^\t\n]*){9}\n", text):
        return conllu.SUFFIX
    return ".json" if re.match(r'\s*\[\s*(\{|\[)\s*"', text) and text.rstrip()[-1] == "]" else ""


def is_json_lines(path: Path, lines: Sequence[str]) -> bool:
    if suffix_of(path) in JSON_LINES + DELIMITED:
        return suffix_of(path) in JSON_LINES
    first = next(filter(str.strip, lines), "")
    return re.fullmatch(r'\s*\{\s*"[^\t]*\}\s*', first) is not None


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _has_target(wanted: Wanted) -> bool:
    return wanted[-1].role == "target"


def _on_line(path: Path, line: int, read: Callable[[Any], object], row: object, at: Any) -> Placed:
    try:
        return Placed(f"{path}, line {line}", line, read(row), at)
    except InputError as error:
        return Placed(f"{path}, line {line}", line, error, at)


def _body(path: Path, table: Table) -> Iterator[Placed]:
    for row in table.body:
        if not table.is_header(row):
            yield _on_line(path, row.line, lambda own: Cells(table.select(own)), row, row)
    note_reading(path, table)  # Last, since a file that is refused needs only its error.


def _delimited(text: Verbatim, lines: list[str], wanted: Wanted, keep_spaces: bool) -> Sheet:
    path, is_csv = text.path, suffix_of(text.path) == ".csv"
    rows, separator, quoting = split_rows(path, lines, wanted, keep_spaces)
    table = find_table(path, rows, wanted)
    if is_csv or (is_pipe(path) and separator != "\t"):
        formulas.unescape(path, table)
    spell = formulas.escaped if is_csv else str
    width = max([table.max_width, *(len(row.cells) for row in table.body)])

    def put(row: Row, cells: Added) -> None:
        if not row.broken:  # Its end is unknown.
            texts = (
                spell(one) if isinstance(one, str) else "" if one is None else json.dumps(one)
                for one in cells.values()
            )
            new = separator.join(delimited_cell(one, separator, quoting) for one in texts)
            last_line = row.line + "".join(row.cells).count("\n")
            text.edit(last_line, lambda old: old + separator * (width + 1 - len(row.cells)) + new)

    return Sheet(_body(path, table), put, text.save, table)


def _treebank(text: Verbatim, table: Table, columns: Wanted, added: Sequence[str]) -> Sheet:
    """Answers fill in the target's column, since the format has no room for another."""
    path, target = text.path, columns[-1].name
    if "target" in table.roles:
        table = conllu.annotated(path, table)
    if added and (len(added) > 1 or not (is_number(target) or label(target) in conllu.FIELDS)):
        raise InputError(
            f"{path}: CoNLL-U has no room for more columns, so --out can only fill in the one "
            "that the run was trained on; leave out --out and --details to print the answers"
        )
    column = conllu.table(path, [], columns).columns[-1] if added else 0

    def filled(answer: str, line: str) -> str:
        fields = line.split("\t")
        fields[column] = answer or conllu.UNSPECIFIED
        return "\t".join(fields)

    def put(row: Row, cells: Added) -> None:
        [answer] = map(str, cells.values())
        if re.search("[\t\r\n]", answer):
            raise InputError(f"CoNLL-U cannot hold {quoted(answer)}; use --json, without --out")
        if not row.broken:
            text.edit(row.line, partial(filled, answer))

    return Sheet(_body(path, table), put, text.save, table)


def _json_lines(text: Verbatim, lines: list[str]) -> Sheet:
    def put(number: int, cells: Added) -> None:
        text.edit(number, lambda old: _with_cells(old, cells))

    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    rows = (_on_line(text.path, number, parse_record, line, number) for number, line in filled)
    return Sheet(rows, put, text.save)


def _array(original: Verbatim) -> Sheet:
    """It may all be on one line, so it is cut anew, after each item."""
    path, text, pieces = original.path, "".join(original.lines), list[str]()

    def rows() -> Iterator[Placed]:
        done = 0
        with about(path):
            for at, (value, line, end) in enumerate(array_items(text)):
                pieces.append(text[done:end])
                done = end
                yield Placed(f"{path}, line {line}, item {at + 1}", line, value, at)
        pieces.append(text[done:])

    def put(index: int, cells: Added) -> None:
        pieces[index] = _with_cells(pieces[index], cells)

    return Sheet(rows(), put, replace(original, lines=pieces).save)


def _with_cells(text: str, cells: Added) -> str:
    """Text that ends in a JSON object or list, with more in that."""
    start, bracket, end = text.rpartition(text.rstrip()[-1])
    new = json.dumps(cells if bracket == "}" else [*cells.values()], ensure_ascii=False)[1:-1]
    body = start.rstrip()
    return f"{body}{', ' * (body[-1] not in '{[')}{new}{start[len(body) :]}{bracket}{end}"


def _parquet(path: Path) -> Sheet:
    try:
        from iterdec.files import parquet
    except ImportError:
        remedy = "run pip install 'iterdec[parquet]'"
        raise InputError(f"{path}: Parquet needs the parquet extra; {remedy}") from None
    table, columns = parquet.read_table(path), defaultdict[str, list[Cell]](list)

    def put(_: None, cells: Added) -> None:
        for name, cell in cells.items():
            columns[name].append(cell)

    records = enumerate(parquet.records_of(table), 1)
    rows = (Placed(f"{path}, row {number}", number, record) for number, record in records)
    return Sheet(rows, put, partial(parquet.write_table, table, columns))


def _workbook(path: Path, wanted: Wanted, added: Sequence[str]) -> Sheet:
    title, rows = read_sheet(path, wanted)
    table = find_table(path, rows, wanted)
    if not (rows or _has_target(wanted)):
        raise InputError(f"{path}: {NO_ROWS}")
    if not added:
        return Sheet(_body(path, table), table=table)
    from iterdec.files.sheet_edits import EditedSheet  # Needs the xlsx extra.

    sheet = EditedSheet(path, title)
    width = sheet.used_width((table.header or rows[0]).line)

    def put(row: Row, cells: Added) -> None:
        for column, value in enumerate(cells.values(), width + 1):
            if value is not None:
                sheet.put(row.line, column, value, like=width if table.is_header(row) else column)

    return Sheet(_body(path, table), put, sheet.save, table)
