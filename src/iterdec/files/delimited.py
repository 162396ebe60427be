"""Rows of cells from text with separators, such as TSV and CSV."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from iterdec.files.tables import QUOTED, Row, Wanted, find_header, find_separator
from iterdec.files.text import line_error

Quoting = Literal["never", "where needed", "always"]


@dataclass(frozen=True)
class Delimited:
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
        rows, quoting = _tab_rows(lines)
    else:
        rows, quoting = _csv_rows(lines, separator, keep_spaces), "where needed"
    filled = [row for row in rows if row.width]
    if keep_spaces and (index := find_header(filled, wanted)) is not None:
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
    if all(map(looks_escaped, with_quotes)):
        return "where needed"
    around_all_text = all('"' in cell or re.fullmatch(r"[-.\d]*", cell) for cell in cells)
    return "always" if around_all_text else "never"


def looks_escaped(cell: str) -> bool:
    """Whether a cell is in quotes that a spreadsheet would have had a reason to add."""
    return bool(QUOTED.fullmatch(cell) and re.search('[",;\n]|^$', cell[1:-1]))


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
