"""Named columns of text from delimited files and Excel workbooks.

Throughout, `names` holds the source's column and, unless only sources are read, the target's.
"""

import csv
import difflib
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

from iterdec.core.errors import InputError, quoted
from iterdec.files.text import check_size, line_error, open_binary

COLUMNS = ("source", "target")

HEADER_ROWS = 20
"""How far down a header is looked for, not counting blank rows."""

NEEDS_OPENPYXL = "needs openpyxl; run: pip install openpyxl"

Quoting = Literal["never", "where needed", "always"]

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_HEADING = re.compile(
    r"src|tgt|trg|(source|target|input|output|question|answer|prompt|completion|response"
    r"|sentence|text|label|id)s?"
)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    faults: dict[int, str] = field(default_factory=dict)
    """By column, why a cell's text cannot be trusted. It matters only if the column is used."""
    broken: str | None = None
    """Why the row could not be split into cells."""


@dataclass(frozen=True)
class Table:
    header: Row | None
    body: Sequence[Row]
    columns: list[int]
    min_width: int
    max_width: int

    def is_header(self, row: Row) -> bool:
        """Files that were joined repeat it."""
        return self.header is not None and row.cells == self.header.cells

    def select(self, row: Row) -> list[str]:
        """A row's cells in the wanted columns."""
        if row.broken:
            raise InputError(row.broken)
        # A row of another width has lost or gained a separator, so its cells may have shifted.
        found = len(row.cells)
        if found < self.min_width:
            raise InputError(
                f"expected {self.min_width} columns but found {found}; add what is missing"
            )
        if _filled_width(row) > self.max_width:
            raise InputError(
                f"expected {self.max_width} columns but found {found}; remove stray separators"
            )
        if faults := [row.faults[column] for column in self.columns if column in row.faults]:
            raise InputError(faults[0])
        return [row.cells[column] for column in self.columns]


def find_table(path: Path, rows: Sequence[Row], names: Sequence[str]) -> Table:
    """The header, if there is one, the rows below it, and where the wanted columns are."""
    if not rows:
        return Table(None, [], [], 0, 0)
    index = _find_header(rows, names)
    if index is None:
        _check_names_are_optional(path, rows, names)
        _check_first_example(path, rows, names)
        header, body = None, rows
    else:
        header, body = rows[index], rows[index + 1 :]
    first = header or rows[0]
    columns = [_position(path, header, name) for name in names]
    if len(set(columns)) < len(columns):
        raise InputError(
            f"{path}: column {columns[0] + 1} is both the source and the target; "
            "give --source-column and --target-column different values"
        )
    # Someone who fills in only the sources may leave the rest of a row out.
    min_width = 1 if columns == [0] else max(_filled_width(first), max(columns) + 1)
    return Table(header, body, columns, min_width, len(first.cells))


def label(text: str) -> str:
    """A column's name, whatever its letter case and padding."""
    return " ".join(text.strip().strip('"').split()).casefold()


def absent(name: str, names: Sequence[str], present: Iterable[str]) -> InputError:
    """The error for one of `names` that is not among the columns or keys that are `present`."""
    others = {label(text): text.strip() for text in present if label(text) not in _named(names)}
    others.pop("", None)
    nearest = difflib.get_close_matches(label(name), others, n=1, cutoff=0)
    hint = f" (the nearest is {quoted(others[nearest[0]])})" if nearest else ""
    flag = f"--{COLUMNS[names.index(name)]}-column"
    return InputError(f"{quoted(name)} is missing{hint}; add it, or name another with {flag}")


def _is_number(name: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}", name) is not None


def _named(names: Sequence[str]) -> set[str]:
    return {label(name) for name in names if not _is_number(name)}


def _labels(row: Row) -> list[str]:
    return [label(cell) for cell in row.cells]


def _filled_width(row: Row) -> int:
    return max((column for column, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def _find_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    named = _named(names)
    top = enumerate(rows[:HEADER_ROWS])
    return next((index for index, row in top if named and named <= set(_labels(row))), None)


def _position(path: Path, header: Row | None, name: str) -> int:
    if _is_number(name):
        if int(name) == 0:
            raise InputError(f"{path}: there is no column 0; count columns from 1")
        return int(name) - 1
    if header is None:
        return COLUMNS.index(name)
    labels = _labels(header)
    if labels.count(label(name)) > 1:
        raise line_error(path, header.line, f"two columns are named {name}; rename one")
    return labels.index(label(name))


def _check_names_are_optional(path: Path, rows: Sequence[Row], names: Sequence[str]) -> None:
    """Only the default names may stand for the first columns of a file with no header."""
    if all(name == usual or _is_number(name) for name, usual in zip(names, COLUMNS, strict=False)):
        return
    named = _named(names)
    likeliest = max(
        rows[:HEADER_ROWS], key=lambda row: (len(named & set(_labels(row))), _filled_width(row))
    )
    name = next(name for name in names if label(name) in named - set(_labels(likeliest)))
    raise line_error(path, likeliest.line, absent(name, names, likeliest.cells))


def _check_first_example(path: Path, rows: Sequence[Row], names: Sequence[str]) -> None:
    """Refuse a header with other names, or a title, which would pass for an example."""
    first, usual = rows[0], COLUMNS[: len(names)]
    widest = max(rows[:HEADER_ROWS], key=_filled_width)
    for row in (first, widest):
        labels = set(_labels(row)) - {""}
        headings = [text for text in labels if _HEADING.fullmatch(text)]
        if labels & {*COLUMNS, "id"} or len(headings) >= (1 if len(labels) == 1 else 2):
            flags = " and ".join(f"--{name}-column" for name in usual)
            remedy = f"name its columns with {flags}, or add a header with {' and '.join(usual)}"
            problem = f"{quoted(', '.join(row.cells))} looks like a header; {remedy}"
            raise line_error(path, row.line, problem)
    if _filled_width(first) == 1 < _filled_width(widest) and not first.broken:
        remedy = f"remove it, or add a header with {' and '.join(usual)}"
        raise line_error(path, first.line, f"{quoted(first.cells[0])} looks like a title; {remedy}")


@dataclass(frozen=True)
class Delimited:
    rows: list[Row]
    """Those that are not blank."""
    separator: str
    quoting: Quoting


def split_rows(
    path: Path, lines: Sequence[str], names: Sequence[str], keep_spaces: bool
) -> Delimited:
    """Split lines at whichever separator the file uses."""
    if lines and (hint := re.fullmatch(r"sep=([\t,;|])", lines[0])):  # Written for Excel.
        separator, lines = hint[1], ["", *lines[1:]]
    else:
        separator = _find_separator(path, lines, names)
    if separator == "\t":
        rows, quoting = _tab_rows(lines)
    else:
        rows, quoting = _csv_rows(lines, separator, keep_spaces), "where needed"
    filled = [row for row in rows if _filled_width(row)]
    if keep_spaces and (index := _find_header(filled, names)) is not None:
        _check_not_padded(path, filled[index])
    return Delimited(filled, separator, quoting)


def _check_not_padded(path: Path, header: Row) -> None:
    """Whoever writes `source, target` pads the rows too, and may not mean those spaces as text."""
    if len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:]):
        raise line_error(
            path,
            header.line,
            "spaces follow the separators, and by characters they are text; "
            "remove them from the header, and from the rows where they are only padding",
        )


def _find_separator(path: Path, lines: Sequence[str], names: Sequence[str]) -> str:
    top = [line for line in lines[:1000] if line.strip()]
    by_name = "," if ".csv" in map(str.lower, path.suffixes) else "\t"
    named = _named(names)
    for line in top[:HEADER_ROWS] if named else ():
        for separator in by_name + "\t,;|":
            if named <= set(map(label, line.split(separator))):
                return separator
    if 2 * sum("\t" in line for line in top) >= len(top):
        return "\t"
    if by_name == "\t" and names in (["source"], ["1"]):  # One column, whose commas are text.
        return "\t"

    # Sources and answers hold commas and semicolons too, but as spaced tokens, in quotes, or in
    # numbers that vary from line to line.
    bare = [_QUOTED.sub("", line).replace(" ,", "").replace(" ;", "") for line in top]
    commas, semicolons = (_lines_that_agree(bare, separator) for separator in ",;")
    if 2 * max(commas, semicolons) < len(top):
        return by_name
    if commas == semicolons:
        raise InputError(
            f"{path}: either ',' or ';' could separate the columns; "
            "add a header such as 'source;target'"
        )
    return "," if commas > semicolons else ";"


def _lines_that_agree(lines: Sequence[str], separator: str) -> int:
    counts = Counter(line.count(separator) for line in lines if separator in line)
    return max(counts.values(), default=0)


def _tab_rows(lines: Sequence[str]) -> tuple[Iterable[Row], Quoting]:
    rows = list(_joined_tab_rows(lines))
    quoting = _tab_quoting([cell for row in rows for cell in row.cells])
    if quoting == "never":
        return (Row(number, line.split("\t")) for number, line in enumerate(lines, 1)), quoting
    for row in rows:
        row.cells[:] = [
            cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in row.cells
        ]
    return rows, quoting


def _joined_tab_rows(lines: Sequence[str]) -> Iterator[Row]:
    """One row a line, unless a quoted cell spans lines that only together fill one row.

    So an open quote never swallows a line that is a row by itself.
    """
    full = max((line.count("\t") for line in lines), default=0)
    start = 0
    while start < len(lines):
        end, quotes, tabs = start + 1, lines[start].count('"'), lines[start].count("\t")
        while quotes % 2 and tabs <= full and end < len(lines):
            quotes, tabs = quotes + lines[end].count('"'), tabs + lines[end].count("\t")
            end += 1
        if quotes % 2 or not 0 < tabs == full:
            end = start + 1
        yield Row(start + 1, "\n".join(lines[start:end]).split("\t"))
        start = end


def _tab_quoting(cells: Sequence[str]) -> Quoting:
    """Quotes are text, unless all of them are as Excel, pandas or R put them."""
    with_quotes = [cell for cell in cells if '"' in cell]
    if not with_quotes or not all(map(_QUOTED.fullmatch, with_quotes)):
        return "never"
    if all(map(looks_escaped, with_quotes)):
        return "where needed"
    around_all_text = all('"' in cell or re.fullmatch(r"[-.\d]*", cell) for cell in cells)
    return "always" if around_all_text else "never"


def looks_escaped(cell: str) -> bool:
    """Whether a cell is in quotes that a spreadsheet would have had a reason to add."""
    return bool(_QUOTED.fullmatch(cell) and re.search('[",;\n]|^$', cell[1:-1]))


def _csv_rows(lines: Sequence[str], separator: str, keep_spaces: bool) -> Iterator[Row]:
    done = 0
    while done < len(lines):  # Reading starts again on the line after a broken row's first.
        start = done
        ended = (lines[index] + "\n" for index in range(start, len(lines)))
        reader = csv.reader(
            ended, delimiter=separator, skipinitialspace=not keep_spaces, strict=True
        )
        try:
            for cells in reader:
                yield Row(done + 1, cells)
                done = start + reader.line_num
        except csv.Error as error:
            remedy = 'close each quoted cell and write a " inside it as ""'
            yield Row(done + 1, [lines[done]], broken=f"not valid CSV ({error}); {remedy}")
            done += 1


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
    with_header = [sheet for sheet in sheets if _find_header(sheet[1], names) is not None]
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
