"""Rows of cells from text with separators, such as TSV and CSV."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.files.tables import QUOTED, TOP_LINES, Row, Wanted, find_header, find_separator
from iterdec.files.text import line_error

Quoting = Literal["never", "where needed", "always"]

_NOT_TEXT = re.compile(r"[-+.: \d]*(\de[-+]?\d+)?|NA|NaN|-?Inf|TRUE|FALSE|True|False")
"""The numbers, times and missing values that R and pandas never put in quotes."""


class Delimited(NamedTuple):
    rows: list[Row]
    """Those that are not blank."""
    separator: str
    quoting: Quoting


def split_rows(path: Path, lines: Sequence[str], wanted: Wanted, keep_spaces: bool) -> Delimited:
    """Split lines at whichever separator the file uses."""
    if lines and (hint := re.fullmatch(r"sep=([\t,;|])", lines[0])):  # Written for Excel.
        separator, lines = hint[1], ["", *lines[1:]]
    else:
        separator = find_separator(path, lines, wanted)
    if separator == "\t":
        found, quoting = _tab_rows(lines)
    else:
        # By words, a space before a quote can be nothing but padding.
        before_quote = not keep_spaces and f'{separator} "' in QUOTED.sub('"', "\n".join(lines))
        skip_spaces = before_quote or _is_padded(lines[:TOP_LINES], separator, wanted)
        found, quoting = _csv_rows(lines, separator, skip_spaces), "where needed"
    rows = [row for row in found if row.width]
    if (index := find_header(rows, wanted)) is not None:
        header = rows[index]
        if quoting == "never" and all(map(QUOTED.fullmatch, header.cells)):
            _refuse_quoted_cells(path, rows[index + 1 :])
        if separator != "\t" and skip_spaces and header.cells[0].endswith(" "):  # As in `a | b`.
            for row in rows:
                row.cells[:] = [cell.rstrip(" ") for cell in row.cells]
    return Delimited(rows, separator, quoting)


def delimited_cell(text: str, separator: str, quoting: Quoting) -> str:
    """A cell as it stands in a file with this separator and quoting."""
    if separator == "\t":
        if re.search("[\t\r\n]", text) or (quoting == "never" and _looks_escaped(text)):
            raise InputError(f"TSV cannot hold {quoted(text)} unchanged; use .csv or .jsonl")
        needs_quotes = '"' in text
    elif len(text) > csv.field_size_limit():
        raise InputError(f"a CSV cell holds {csv.field_size_limit():,} characters; use .jsonl")
    else:
        needs_quotes = text.startswith(" ") or any(mark in text for mark in separator + '"\r\n')
    if quoting == "always" or (quoting == "where needed" and needs_quotes):
        return '"' + text.replace('"', '""') + '"'
    return text


def _refuse_quoted_cells(path: Path, rows: Sequence[Row]) -> None:
    """Below a quoted header, a cell's own quotes cannot be told from those around it."""
    if row := next((one for one in rows if any(cell[:1] == '"' for cell in one.cells)), None):
        remedy = 'quote all text and write each " inside it as "", or save the file as CSV'
        raise line_error(path, row.line, f"the file's quotes follow no one rule; {remedy}")


def _is_padded(lines: Sequence[str], separator: str, wanted: Wanted) -> bool:
    """Whether a space follows each separator, as in `a, b`, in the header or in all of the rows."""
    whole = {row.line: row.cells for row in _csv_rows(lines, separator, skip_spaces=False)}
    rows = [row for row in _csv_rows(lines, separator, skip_spaces=True) if len(row.cells) > 1]
    header = find_header(rows, wanted)
    if header is not None and rows[header].cells[1:] != whole.get(rows[header].line, [])[1:]:
        return True
    body = rows if header is None else rows[header + 1 :]
    # Spaces inside quotes are in both readings, and are text. So are several, which indent.
    seconds = ((row.cells[1], "".join(whole.get(row.line, [])[1:2])) for row in body)
    padded = [bare != cell and not cell.startswith("  ") for bare, cell in seconds if bare or cell]
    return len(padded) > (header is not None) and all(padded)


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
    if not with_quotes or not all(map(QUOTED.fullmatch, with_quotes)):
        return "never"
    if all(map(_looks_escaped, with_quotes)):
        return "where needed"
    around_all_text = all('"' in cell or _NOT_TEXT.fullmatch(cell) for cell in cells)
    return "always" if around_all_text else "never"


def _looks_escaped(cell: str) -> bool:
    """Whether a cell is in quotes that a spreadsheet would have had a reason to add."""
    return bool(QUOTED.fullmatch(cell) and re.search('[",;\n]|^$', cell[1:-1]))


def _csv_rows(lines: Sequence[str], separator: str, skip_spaces: bool) -> Iterator[Row]:
    done = 0
    while done < len(lines):  # Reading starts again on the line after a broken row's first.
        start = done
        ended = (lines[index] + "\n" for index in range(start, len(lines)))
        reader = csv.reader(ended, delimiter=separator, skipinitialspace=skip_spaces, strict=True)
        try:
            for cells in reader:
                yield Row(done + 1, cells)
                done = start + reader.line_num
        except csv.Error as error:
            remedy = 'close each quoted cell and write a " inside it as ""'
            yield Row(done + 1, [lines[done]], broken=f"not valid CSV ({error}); {remedy}")
            done += 1
