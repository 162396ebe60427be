"""Named columns of text from delimited files and Excel workbooks."""

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from iterdec.data.text import check_size, line_error, open_binary
from iterdec.errors import InputError, quoted

HEADER_ROWS = 20
"""How far down a header is looked for, not counting blank rows."""

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_COMMON_HEADERS = [
    {"src", "tgt"},
    {"src", "trg"},
    {"input", "output"},
    {"inputs", "outputs"},
    {"inputs", "targets"},
    {"question", "answer"},
    {"prompt", "completion"},
    {"prompt", "response"},
]


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    faults: dict[int, str] = field(default_factory=dict)
    """By column, why a cell's text cannot be trusted. It matters only if the column is used."""


def select_columns(path: Path, rows: Sequence[Row], names: Sequence[str]) -> Iterator[Row]:
    """The cells under the header's `names`, or the first columns if there is no header."""
    if not rows:
        return
    header = _find_header(rows, names)
    if header is None:
        first, body = rows[0], rows
        _check_first_example(path, rows, names)
        columns = list(range(len(names)))
    else:
        first, body = rows[header], rows[header + 1 :]
        labels = _labels(first)
        if twice := [name for name in names if labels.count(name) > 1]:
            raise line_error(path, first.line, f"two columns are named {twice[0]}; rename one")
        columns = [labels.index(name) for name in names]
        body = [row for row in body if row.cells != first.cells]  # Joined files repeat it.

    # A row of another width has lost or gained a separator, so its cells may have shifted.
    width = max(_filled_width(first), len(names))
    for row in body:
        if len(row.cells) < width or _filled_width(row) > len(first.cells):
            remedy = "add what is missing" if len(row.cells) < width else "remove stray separators"
            problem = f"expected {width} columns but found {len(row.cells)}; {remedy}"
            raise line_error(path, row.line, problem)
        if faults := [row.faults[column] for column in columns if column in row.faults]:
            raise line_error(path, row.line, faults[0])
        yield Row(row.line, [row.cells[column] for column in columns])


def label(text: str) -> str:
    """A column's name, whatever its letter case and padding."""
    return text.strip().strip('"').casefold()


def _labels(row: Row) -> list[str]:
    return [label(cell) for cell in row.cells]


def _filled_width(row: Row) -> int:
    return max((column for column, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def _find_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    top = enumerate(rows[:HEADER_ROWS])
    return next((index for index, row in top if set(names) <= set(_labels(row))), None)


def _check_first_example(path: Path, rows: Sequence[Row], names: Sequence[str]) -> None:
    """Refuse a header with other names, or a title, which would pass for an example."""
    first, wanted = rows[0], " and ".join(names)
    labels = set(_labels(first))
    if labels & set(names) or any(header <= labels for header in _COMMON_HEADERS):
        problem = f"{quoted(', '.join(first.cells))} looks like a header; name the columns {wanted}"
        raise line_error(path, first.line, problem)
    if _filled_width(first) == 1 and len(rows) > 1:
        set_apart = rows[1].line > first.line + 1
        if set_apart or _filled_width(rows[1]) > len(names):
            problem = f"{quoted(first.cells[0])} looks like a title; add a header with {wanted}"
            raise line_error(path, first.line, problem)


def delimited_rows(path: Path, lines: Sequence[str], names: Sequence[str]) -> list[Row]:
    """The rows that are not blank, split at whichever separator the file uses."""
    if lines and (hint := re.fullmatch(r"sep=([\t,;|])", lines[0])):  # Written for Excel.
        separator, lines = hint[1], ["", *lines[1:]]
    else:
        separator = _find_separator(path, lines, names)
    rows = _tab_rows(lines) if separator == "\t" else _csv_rows(path, lines, separator)
    return [row for row in rows if _filled_width(row)]


def _find_separator(path: Path, lines: Sequence[str], names: Sequence[str]) -> str:
    top = [line for line in lines[:1000] if line.strip()]
    for line in top[:HEADER_ROWS]:
        for separator in "\t,;|":
            if set(names) <= set(map(label, line.split(separator))):
                return separator
    if 2 * sum("\t" in line for line in top) >= len(top):
        return "\t"

    # Sources and answers hold commas and semicolons too, but as spaced tokens, in quotes, or in
    # numbers that vary from line to line.
    bare = [_QUOTED.sub("", line).replace(" ,", "").replace(" ;", "") for line in top]
    commas, semicolons = (_lines_that_agree(bare, separator) for separator in ",;")
    if 2 * max(commas, semicolons) < len(top):
        return "," if ".csv" in map(str.lower, path.suffixes) else "\t"
    if commas == semicolons:
        raise InputError(
            f"{path}: either ',' or ';' could separate the columns; "
            f"add a header such as {';'.join(names)!r}"
        )
    return "," if commas > semicolons else ";"


def _lines_that_agree(lines: Sequence[str], separator: str) -> int:
    counts = Counter(line.count(separator) for line in lines if separator in line)
    return max(counts.values(), default=0)


def _tab_rows(lines: Sequence[str]) -> list[Row]:
    """One row a line, so that an open quote never swallows the next."""
    table = [line.split("\t") for line in lines]
    if _quoted_by_a_writer([cell for cells in table for cell in cells]):
        table = [
            [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells]
            for cells in table
        ]
    return [Row(number, cells) for number, cells in enumerate(table, start=1)]


def _quoted_by_a_writer(cells: Sequence[str]) -> bool:
    """Whether all quotes are as Excel, pandas or R put them: where needed, or around all text."""
    with_quotes = [cell for cell in cells if '"' in cell]
    if not with_quotes or not all(map(_QUOTED.fullmatch, with_quotes)):
        return False
    where_needed = all(re.search('[",;]|^$', cell[1:-1]) for cell in with_quotes)
    return where_needed or all('"' in cell or re.fullmatch(r"[-.\d]*", cell) for cell in cells)


def _csv_rows(path: Path, lines: Sequence[str], separator: str) -> list[Row]:
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    rows, start = [], 1
    try:
        for cells in reader:
            rows.append(Row(start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        problem = f'not valid CSV ({error}); close each quoted cell and write a " inside it as ""'
        raise line_error(path, start, problem) from None
    return rows


def xlsx_rows(path: Path, names: Sequence[str]) -> list[Row]:
    """The rows that are not blank, from the visible sheet that has the header or is alone."""
    with open_binary(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
        try:
            sheets = _read_sheets(path, file)
        except InputError:
            raise
        except ImportError:
            raise InputError(f"{path}: needs openpyxl; run: pip install 'iterdec[xlsx]'") from None
        except Exception:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise InputError(f"{path}: not a readable workbook; save it again as .xlsx") from None
    with_header = [rows for rows in sheets if _find_header(rows, names) is not None]
    candidates = with_header or sheets
    if len(candidates) > 1:
        raise InputError(
            f"{path}: {len(candidates)} sheets could hold the examples; "
            f"give exactly one a header with {' and '.join(names)}"
        )
    return candidates[0] if candidates else []


def _read_sheets(path: Path, file: BinaryIO) -> list[list[Row]]:
    import openpyxl

    check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    # Only the formulas tell an empty cell from one whose result was never saved.
    values = openpyxl.load_workbook(file, read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(file, read_only=True)
    sheets = [
        _sheet_rows(sheet, formulas[sheet.title])
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    ]
    return [rows for rows in sheets if rows]


def _sheet_rows(values: Any, formulas: Any) -> list[Row]:
    values.reset_dimensions()  # Some writers record a size that is too small.
    formulas.reset_dimensions()
    rows = []
    for number, (cells, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        row = Row(number, [_cell_text(cell.value) for cell in cells])
        for column, (cell, as_typed) in enumerate(zip(cells, typed, strict=True)):
            if fault := _cell_fault(cell, is_formula=as_typed.data_type == "f"):
                row.faults[column] = f"cell {cell.coordinate} {fault}"
        if _filled_width(row) or row.faults:
            rows.append(row)
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows:  # A workbook leaves out the empty cells that end a row.
        row.cells.extend([""] * (width - len(row.cells)))
    return rows


def _cell_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # As many digits as Excel keeps.
    return "" if value is None else str(value).replace("_x000D_", "\r")


def _cell_fault(cell: Any, is_formula: bool) -> str | None:
    """Why a cell's stored value may not be the text that was typed or is shown."""
    retype = "format the column as Text and enter it again"
    if cell.value is None:
        unsaved = is_formula and cell.data_type == "n"
        return "is a formula with no saved result; open and save it in Excel" if unsaved else None
    if cell.data_type == "e":
        return f"holds the error {quoted(str(cell.value))}; {retype}"
    if cell.data_type == "d":
        return f"is stored as a date or time; {retype}"
    if cell.data_type == "n" and abs(cell.value) >= 1e15:
        return f"is a number past the 15 digits that Excel keeps; {retype}"
    if cell.data_type == "n" and cell.number_format.casefold() not in ("general", "@", "0"):
        return f"is a number shown as {quoted(cell.number_format)}; {retype}"
    return None
