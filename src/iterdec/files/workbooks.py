"""Rows of text from Excel workbooks, with the cells whose text cannot be trusted."""

import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

from iterdec.core.errors import InputError, quoted
from iterdec.files.tables import Row, Wanted, find_header
from iterdec.files.text import check_size, is_text, open_binary

NEEDS_OPENPYXL = "needs openpyxl; run: pip install openpyxl"

ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
"""How a workbook stores a character that XML cannot hold."""

MAX_SHEET_CELL_CHARACTERS = 2**15 - 1

# XML has no control characters, and Excel takes `_x0041_` for an escape.
_NOT_IN_A_SHEET = re.compile(f"[\0-\x08\x0b-\x1f\ufffe\uffff]|{ESCAPE.pattern}")

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z0-9:]+)""")

_GENERAL_WIDTH = 11
"""Excel shows a small number with an exponent if it takes more characters without."""


@contextmanager
def reading_workbook(path: Path) -> Iterator[BinaryIO]:
    """The open file, with whatever goes wrong in parsing it worded for the user."""
    with open_binary(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
        try:
            yield file
        except InputError:
            raise
        except ImportError:
            raise InputError(f"{path}: {NEEDS_OPENPYXL}") from None
        except Exception:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise InputError(f"{path}: not a readable workbook; save it again as .xlsx") from None


def check_sheet_text(text: str) -> None:
    if len(text) > MAX_SHEET_CELL_CHARACTERS:
        raise InputError(f"an xlsx cell holds {MAX_SHEET_CELL_CHARACTERS:,} characters; use .jsonl")
    if found := _NOT_IN_A_SHEET.search(text):
        raise InputError(f"xlsx cannot hold {quoted(found[0])} unchanged; use .csv or .jsonl")


def read_sheet(path: Path, wanted: Wanted) -> tuple[str, list[Row]]:
    """The title and filled rows of the visible sheet that has the header or is alone."""
    with reading_workbook(path) as file:
        sheets = _read_sheets(path, file)
    with_header = [sheet for sheet in sheets if find_header(sheet[1], wanted) is not None]
    candidates = with_header or sheets
    if len(candidates) > 1:
        raise InputError(
            f"{path}: {len(candidates)} sheets could hold the examples; "
            f"give exactly one a header with {' and '.join(name for _, name in wanted)}"
        )
    return candidates[0] if candidates else ("", [])


def _read_sheets(path: Path, file: BinaryIO) -> list[tuple[str, list[Row]]]:
    import openpyxl

    archive = zipfile.ZipFile(file)
    check_size(path, sum(member.file_size for member in archive.infolist()))
    # Excel saves a tab as `_x0009_`, and that text as `_x005F_x0009_`. openpyxl makes them alike.
    shared = (name for name in archive.namelist() if "sharedstrings" in name.lower())
    blurred = any(b"x005F_" in archive.read(name) for name in shared)
    # Only the formulas tell an empty cell from one whose result was never saved.
    values = openpyxl.load_workbook(file, read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(file, read_only=True)
    sheets = [
        (sheet.title, _sheet_rows(sheet, formulas[sheet.title], blurred))
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    ]
    return [(title, rows) for title, rows in sheets if rows]


def _spread_merged(rows: list[Row], ranges: list[bytes]) -> None:
    """A cell that spans rows stands for each of them. One that spans columns is no example."""
    from openpyxl.utils import range_boundaries

    lines = [row.line for row in rows]
    for name in map(bytes.decode, ranges):
        left, top, right, bottom = (one or 0 for one in range_boundaries(name))
        own = rows[bisect_left(lines, top) : bisect_right(lines, bottom)]
        if not own or own[0].line != top or not own[0].filled(left - 1):
            continue
        for row in own:
            row.cells[left - 1] = own[0].cells[left - 1]
            if fault := own[0].faults.get(left - 1):
                row.faults[left - 1] = fault
            for column in range(left, min(right, len(row.cells))):
                row.faults[column] = f"cells {name} are merged across columns; unmerge them"


def _sheet_rows(values: Any, formulas: Any, blurred: bool) -> list[Row]:
    values.reset_dimensions()  # Some writers record a size that is too small.
    formulas.reset_dimensions()
    rows = []
    for number, (cells, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        row = Row(number, [_cell_text(cell.value) for cell in cells])
        for column, (cell, as_typed) in enumerate(zip(cells, typed, strict=True)):
            if fault := _cell_fault(cell, as_typed.data_type == "f", blurred):
                row.faults[column] = f"cell {cell.coordinate} {fault}"
        if row.width or row.faults:
            rows.append(row)
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows:  # A workbook leaves out the empty cells that end a row.
        row.cells.extend([""] * (width - len(row.cells)))
    with values._get_source() as xml:  # Read row by row, a sheet does not tell its merged cells.
        _spread_merged(rows, _MERGED.findall(xml.read()))
    return rows


def _cell_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return format(Decimal(f"{value:z.15g}"), "f")  # As many digits as Excel keeps.
    return "" if value is None else ESCAPE.sub(lambda code: chr(int(code[1], 16)), str(value))


def _cell_fault(cell: Any, is_formula: bool, blurred: bool) -> str | None:
    """Why a cell's stored value may not be the text that was typed or is shown."""
    retype = "format the column as Text and enter it again"
    if cell.value is None:
        unsaved = is_formula and cell.data_type == "n"
        return "is a formula with no saved result; open and save it in Excel" if unsaved else None
    if cell.data_type == "e":
        return f"holds the error {quoted(str(cell.value))}; {retype}"
    if cell.data_type == "d":
        return f"is stored as a date or time; {retype}"
    if cell.data_type == "n":
        fault = _number_fault(cell.value, cell.number_format)
        return fault and f"{fault}; {retype}"
    for escape in ESCAPE.finditer(str(cell.value)):
        if (blurred and escape[1] != "000D") or not is_text(_cell_text(escape[0])):
            return f"holds {quoted(escape[0])}, which cannot be read for certain; save it as CSV"
    return None


def _number_fault(value: float, form: str) -> str | None:
    if not abs(value) < 1e15:
        return "is a number past the 15 digits that Excel keeps"
    text = _cell_text(value)
    if form.casefold() not in ("general", "@", "0") or (form == "0" and "." in text):
        return f"is a number shown as {quoted(form)}"
    if abs(value) < 1e-4 and len(text.lstrip("-")) > _GENERAL_WIDTH:
        return "is a number shown with an exponent"
    return None
