"""Finding a table's separator, its header and the columns that are wanted.

Throughout, `wanted` holds the source's columns, any of features, and the target's unless only
sources are read.
"""

import csv
import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, islice, product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.core.notes import note
from iterdec.core.steps import composed
from iterdec.files.text import filled_length, line_error

COLUMNS = ("source", "target")

HEADER_ROWS = 20
"""How far down a header is looked for, not counting blank rows."""
TOP_LINES = 1000
"""How many lines tell a file's form."""

QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SEPARATORS = ", and separate columns with a tab, ',' or ';' (or '|' below a header), not spaces"
_HEADING = re.compile(
    r"src|tgt|trg|(source|target|input|output|question|answer|prompt|completion|response"
    r"|sentence|text|label|id)s?"
)


class Column(NamedTuple):
    role: Literal["source", "feature", "target"]
    name: str
    """A heading or a JSON key in any letter case, or a number from 1."""


Wanted = Sequence[Column]


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    faults: dict[int, str] = field(default_factory=dict)
    """By column, why a cell's text cannot be trusted. It matters only if the column is used."""
    broken: str | None = None
    """Why the row could not be split into cells."""

    @property
    def width(self) -> int:
        """The number of cells up to the last that is not blank."""
        return filled_length(self.cells)

    def filled(self, column: int) -> bool:
        return column < len(self.cells) and bool(self.cells[column].strip())


@dataclass(frozen=True)
class Table:
    header: Row | None
    """On line 0 where the format, and not the file, names the columns."""
    body: Sequence[Row]
    columns: list[int]
    min_width: int
    max_width: int
    above: Sequence[Row] = ()
    """The rows above the header, such as a title."""
    roles: Sequence[str] = ()
    """Those of `columns`."""

    @property
    def headers(self) -> list[Row]:
        return [row for row in (self.header, *self.body) if row and self.is_header(row)]

    def is_header(self, row: Row) -> bool:
        """Files that were joined repeat it."""
        if self.header and self.header.line and row.cells == self.header.cells:
            return True
        return self._names_columns(row) and _labels(row) == self._headings

    @cached_property
    def _headings(self) -> list[str]:
        """Empty for one column, where a heading in another case may well be a word of the list."""
        header = self.header
        return _labels(header) if header and header.line and header.width > 1 else []

    def _names_columns(self, row: Row) -> bool:
        is_likely = label(row.cells[0]) in self._headings  # Most rows end here, which saves time.
        return is_likely and sorted(_labels(row)) == sorted(self._headings)

    def select(self, row: Row) -> list[str]:
        """A row's cells in the wanted columns."""
        if row.broken:
            raise InputError(row.broken)
        if self._names_columns(row):
            raise InputError("the header is repeated in another order; give all rows one order")
        # A row of another width has lost or gained a separator, so its cells may have shifted.
        found = len(row.cells)
        if found < self.min_width:
            remedy = "add what is missing" + _SEPARATORS * (found == 1)
            raise InputError(f"expected {self.min_width} columns but found {found}; {remedy}")
        if row.width > self.max_width:
            raise InputError(
                f"expected {self.max_width} columns but found {found}; remove stray separators"
            )
        if faults := [row.faults[column] for column in self.columns if column in row.faults]:
            raise InputError(faults[0])
        return [row.cells[column] for column in self.columns]


def find_table(path: Path, rows: Sequence[Row], wanted: Wanted) -> Table:
    """The header, if there is one, the rows below it, and where the wanted columns are."""
    if not rows:
        return Table(None, [], [], 0, 0)
    index = find_header(rows, wanted)
    if index is None:
        _check_names_are_optional(path, rows, wanted)
        _check_first_example(path, rows, wanted)
        above, header, body = rows[:0], None, rows
    else:
        above, header, body = rows[:index], rows[index], rows[index + 1 :]
    first = header or rows[0]
    columns, roles = positions(path, header, wanted), [column.role for column in wanted]
    is_pair = tuple(roles) == COLUMNS
    if not header and is_pair and columns[0] < first.width and not first.filled(columns[0]):
        _refuse_unnamed_column(path, first)
    # Someone who fills in only the sources may leave the rest of a row out.
    min_width = 1 if columns == [0] else max(first.width, max(columns) + 1)
    return Table(header, body, columns, min_width, len(first.cells), above, roles)


def note_reading(path: Path, table: Table) -> None:
    """Say what was taken for granted in a table, since a wrong reading would give no error."""
    if not table.body or (table.header and not table.header.line):
        return
    first = table.header or table.body[0]
    if table.header is None:
        cells = [first.cells[column] for column in table.columns if column < len(first.cells)]
        note(
            f"{path} has no header, so its first row, {_listed(first.cells)}, is read as data; "
            f"if it is a header, pass {_flags(cells or first.cells[:1], table.roles)}"
        )
    elif table.above:
        note(
            f"{path} has its header on line {first.line}, so the rows above it are skipped, "
            f"starting with {_listed(table.above[0].cells)}"
        )
    if table.header and "target" not in table.roles:  # A table to be answered may well hold more.
        return

    def name(column: int) -> str:
        heading = first.cells[column].strip() if table.header else ""
        return quoted(heading) if heading else str(column + 1)

    others = (column for column in range(table.max_width) if column not in table.columns)
    if unused := [column for column in others if any(row.filled(column) for row in table.body)]:
        roles = zip(table.columns, table.roles, strict=True)
        used = " and ".join(f"column {name(column)} is the {role}" for column, role in roles)
        flags = " and ".join(f"--{role}-column" for role in dict.fromkeys(table.roles))
        note(
            f"in {path}, {used}; not used: column {_listed(unused, name)}; "
            f"to choose others, pass {flags}"
        )


def label(text: str) -> str:
    """A column's name, whatever its letter case and padding."""
    return " ".join(composed(text).strip().strip('"').split()).casefold()


def absent(name: str, wanted: Wanted, present: Iterable[str]) -> InputError:
    """The error for a wanted name that is not among the columns or keys that are `present`."""
    others = {label(text): text.strip() for text in present if label(text) not in _named(wanted)}
    others.pop("", None)
    nearest = difflib.get_close_matches(label(name), others, n=1, cutoff=0)
    hint = f" (the nearest is {quoted(others[nearest[0]])})" if nearest else ""
    flag = next(f"--{column.role}-column" for column in wanted if column.name == name)
    return InputError(f"{quoted(name)} is missing{hint}; add it, or name another with {flag}")


def _listed(items: Sequence[Any], show: Callable[[Any], str] = quoted, most: int = 12) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + rest


def _flags(headings: Sequence[str], roles: Sequence[str] = COLUMNS) -> str:
    """The flags that name these columns. A heading that is blank or a number cannot be a name."""
    names = (
        quoted(text) if text and not is_number(text) else "NAME"
        for text in map(str.strip, headings)
    )
    return " ".join(f"--{role}-column {name}" for role, name in zip(roles, names, strict=False))


def _refuse_unnamed_column(path: Path, first: Row) -> None:
    """pandas and R give the column of row numbers no name, so their header has no source."""
    headings = [cell for cell in first.cells if cell.strip()]
    if len(headings) > 1:
        raise line_error(
            path,
            first.line,
            f"the source is empty among the columns {_listed(first.cells)}; fill it in or, if this "
            f"is a header, name the columns, as in {_flags(headings)}",
        )


def is_number(name: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}", name) is not None


def _named(wanted: Wanted) -> set[str]:
    return {label(name) for _, name in wanted if not is_number(name)}


def _labels(row: Row) -> list[str]:
    return [label(cell) for cell in row.cells]


def find_header(rows: Sequence[Row], wanted: Wanted) -> int | None:
    named = _named(wanted)
    top = enumerate(rows[:HEADER_ROWS])
    return next((index for index, row in top if named and named <= set(_labels(row))), None)


def positions(path: Path | str, header: Row | None, wanted: Wanted) -> list[int]:
    found: list[int] = []
    for role, name in wanted:
        if header is None and name == "target" and len(found) > 1:
            position = next(column for column in count() if column not in found)
        else:
            position = _position(path, header, name)
        if position in found:
            other = wanted[found.index(position)].role
            raise InputError(
                f"{path}: column {position + 1} is both the {other} and the {role}; "
                f"give --{other}-column and --{role}-column different values"
            )
        found.append(position)
    return found


def _position(path: Path | str, header: Row | None, name: str) -> int:
    if is_number(name):
        if int(name) == 0:
            raise InputError(f"{path}: there is no column 0; count columns from 1")
        return int(name) - 1
    if header is None:
        return COLUMNS.index(name)
    labels = _labels(header)
    if labels.count(label(name)) > 1:
        raise line_error(path, header.line, f"two columns are named {name}; rename one")
    return labels.index(label(name))


def _check_names_are_optional(path: Path, rows: Sequence[Row], wanted: Wanted) -> None:
    """Only the default names may stand for the first columns of a file with no header."""
    if all(name == role != "feature" or is_number(name) for role, name in wanted):
        return
    named = _named(wanted)
    likeliest = max(rows[:HEADER_ROWS], key=lambda row: (len(named & set(_labels(row))), row.width))
    name = next(name for _, name in wanted if label(name) in named - set(_labels(likeliest)))
    raise line_error(path, likeliest.line, absent(name, wanted, likeliest.cells))


def _check_first_example(path: Path, rows: Sequence[Row], wanted: Wanted) -> None:
    """Refuse a header with other names, or a title, which would pass for an example."""
    first, usual = rows[0], [*dict.fromkeys(column.role for column in wanted)]
    widest = max(rows[:HEADER_ROWS], key=lambda row: row.width)
    for row in (first, widest):
        labels = set(_labels(row)) - {""}
        headings = [text for text in labels if _HEADING.fullmatch(text)]
        if labels & {*COLUMNS, "id"} or len(headings) >= (1 if len(labels) == 1 else 2):
            flags = " and ".join(f"--{name}-column" for name in usual)
            remedy = f"name its columns with {flags}, or add a header with {' and '.join(usual)}"
            problem = f"{quoted(', '.join(row.cells))} looks like a header; {remedy}"
            raise line_error(path, row.line, problem)
    if first.width == 1 < widest.width and not first.broken:
        remedy = f"remove it, or add a header with {' and '.join(usual)}"
        raise line_error(path, first.line, f"{quoted(first.cells[0])} looks like a title; {remedy}")


def header_separator(path: Path, lines: Sequence[str], wanted: Wanted) -> str | None:
    """The separator by which one of the top lines is a header with these names, if one is."""
    named = _named(wanted)
    top = [f"{line}\n" for line in islice(filter(str.strip, lines), HEADER_ROWS if named else 0)]
    separators = _usual_separator(path) + "\t,;|"
    for line, separator in product(top, separators):
        if named <= set(map(label, line.split(separator))):
            return separator
    for separator in separators:  # A heading in quotes may hold the separator, or a line end.
        with suppress(csv.Error):
            if any(named <= set(map(label, row)) for row in csv.reader(top, delimiter=separator)):
                return separator
    return None


def find_separator(path: Path, lines: Sequence[str], wanted: Wanted) -> str:
    if separator := header_separator(path, lines, wanted):
        return separator
    top, by_name = [line for line in lines[:TOP_LINES] if line.strip()], _usual_separator(path)
    if 2 * sum("\t" in line for line in top) >= len(top):
        return "\t"
    if by_name == "\t" and [name for _, name in wanted] in (["source"], ["1"]):
        return "\t"  # One column, whose commas are text.

    # Sources and answers hold commas and semicolons too, but as spaced tokens, in quotes, or in
    # numbers that vary from line to line.
    bare = [re.sub(" [,;](?= |$)", "", QUOTED.sub("", line)) for line in top]
    commas, semicolons = (_lines_that_agree(bare, separator) for separator in ",;")
    if 2 * max(commas, semicolons) < len(top):
        return by_name
    if commas == semicolons:
        raise InputError(
            f"{path}: either ',' or ';' could separate the columns; "
            "add a header such as 'source;target'"
        )
    return "," if commas > semicolons else ";"


def _usual_separator(path: Path) -> str:
    return "," if ".csv" in map(str.lower, path.suffixes) else "\t"


def _lines_that_agree(lines: Sequence[str], separator: str) -> int:
    counts = Counter(line.count(separator) for line in lines if separator in line)
    return max(counts.values(), default=0)
