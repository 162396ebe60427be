"""Rows of text from Excel workbooks, with the cells whose text cannot be trusted."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from iterdec.core.errors import InputError, quoted
from iterdec.files.tables import Row, find_header
from iterdec.files.text import check_size, open_binary

NEEDS_OPENPYXL = "needs openpyxl; run: pip install openpyxl"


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


def read_sheet(path: Path, names: Sequence[str]) -> tuple[str, list[Row]]:
    """The title and filled rows of the visible sheet that has the header or is alone."""
    with reading_workbook(path) as file:
        sheets = _read_sheets(path, file)
    with_header = [sheet for sheet in sheets if find_header(sheet[1], names) is not None]
    candidates = with_header or sheets
    if len(candidates) > 1:
        raise InputError(
            f"{path}: {len(candidates)} sheets could hold the examples; "
            f"give exactly one a header with {' and '.join(names)}"
        )
    return candidates[0] if candidates else ("", [])


def _read_sheets(path: Path, file: BinaryIO) -> list[tuple[str, list[Row]]]:
    import openpyxl

    check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    # Only the formulas tell an empty cell from one whose result was never saved.
    values = openpyxl.load_workbook(file, read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(file, read_only=True)
    sheets = [
        (sheet.title, _sheet_rows(sheet, formulas[sheet.title]))
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    ]
    return [(title, rows) for title, rows in sheets if rows]


def _sheet_rows(values: Any, formulas: Any) -> list[Row]:
    values.reset_dimensions()  # Some writers record a size that is too small.
    formulas.reset_dimensions()
    rows = []
    for number, (cells, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        row = Row(number, [_cell_text(cell.value) for cell in cells])
        for column, (cell, as_typed) in enumerate(zip(cells, typed, strict=True)):
            if fault := _cell_fault(cell, is_formula=as_typed.data_type == "f"):
                row.faults[column] = f"cell {cell.coordinate} {fault}"
        if row.width or row.faults:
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
