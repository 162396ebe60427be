"""Each format of table as rows that await their answers, and a way to save it with them.

Text files are not written anew: each row gains its cells, so every other byte stays as it was.
"""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from iterdec.core.errors import InputError, about, quoted
from iterdec.files import conllu, formulas, lexicons, parquet
from iterdec.files.pairs import (
    WORKBOOKS,
    Layout,
    delimited_table,
    format_of,
    is_json_lines,
    is_lexicon,
    read_array,
    row_source,
    suffix_of,
)
from iterdec.files.records import Unordered, array_items, has_key, parse_record
from iterdec.files.tables import (
    Row,
    Table,
    find_table,
    is_number,
    label,
    note_reading,
)
from iterdec.files.text import (
    NOT_TEXT,
    Verbatim,
    as_read,
    bare,
    is_text,
    line_error,
    read_verbatim,
)
from iterdec.files.workbooks import read_sheet
from iterdec.files.writing import delimited_cell

NO_ROWS = "no rows to answer; add a source"

Cell = str | float | bool | None


@dataclass(frozen=True, slots=True)
class Slot:
    """A row that awaits its answer."""

    line: int
    source: str | InputError
    fill: Callable[[Sequence[Cell]], None]


_Save = Callable[[BinaryIO], None]
_Opened = tuple[list[Slot], _Save]


def open_slots(path: Path, layout: Layout, added: Sequence[str] = ()) -> _Opened:
    if (suffix := format_of(path)) in WORKBOOKS:
        return _workbook(path, layout, added)
    if suffix in parquet.SUFFIXES:
        return _parquet(path, layout, added)
    if array := read_array(path):
        return _array(path, array, layout, added)
    return _text_file(path, layout, added)


def _free_names(added: Sequence[str], taken: Iterable[str]) -> list[str]:
    labels = set(map(label, taken))

    def free(name: str) -> str:
        numbered = (f"model_{name}_{number}" for number in itertools.count(2))
        names = itertools.chain([name, f"model_{name}"], numbered)
        return next(name for name in names if name not in labels)

    return list(map(free, added))


def _table_slots(
    path: Path,
    table: Table,
    layout: Layout,
    added: Sequence[str],
    put: Callable[[Row, Sequence[Cell]], None],
) -> list[Slot]:
    """Name the new columns in each header, and give every other row a slot."""
    note_reading(path, table)
    slots = []
    for row in [table.header, *table.body] if table.header and table.header.line else table.body:
        if table.is_header(row):
            put(row, _free_names(added, row.cells))
            continue
        try:
            text = layout.notation.joined(table.select(row))
            source = text if is_text(text) else InputError(NOT_TEXT)
        except InputError as error:
            source = error
        slots.append(Slot(row.line, source, partial(put, row)))
    return slots


def _record_slots(
    path: Path,
    rows: Sequence[tuple[int, object]],
    layout: Layout,
    added: Sequence[str],
    put: Callable[[int, dict[str, Cell]], None],
) -> list[Slot]:
    """`rows` come with their lines, and `put` takes the index of a record or a list of cells."""
    records = [row for _, row in rows if isinstance(row, tuple)]
    names, slots = _free_names(added, {key for row in records for key, _ in row}), []

    def fill(index: int, cells: Sequence[Cell]) -> None:
        if isinstance(rows[index][1], tuple | list):  # Anything else has no place for an answer.
            put(index, dict(zip(names, cells, strict=True)))

    for index, (line, row) in enumerate(rows):
        try:
            source = row if isinstance(row, InputError) else row_source(row, layout)
        except InputError as error:
            source = error
        slots.append(Slot(line, source, partial(fill, index)))

    def has_columns(row: object) -> bool:
        if not isinstance(row, tuple):
            return isinstance(row, list)
        is_ordered = not isinstance(row, Unordered)
        return all(has_key(row, one) or (is_ordered and is_number(one)) for _, one in layout.inputs)

    if slots and not any(has_columns(row) for _, row in rows):
        raise line_error(path, slots[0].line, slots[0].source)
    return slots


def _text_file(path: Path, layout: Layout, added: Sequence[str]) -> _Opened:
    original = read_verbatim(path)
    lines = list(map(bare, original.lines))
    edited = lines.copy()
    if format_of(path) == conllu.SUFFIX:
        find_slots = _conllu_slots
    elif is_lexicon(path, lines, layout):
        find_slots = _lexicon_slots
    else:
        find_slots = _json_slots if is_json_lines(path, lines) else _delimited_slots

    def save(file: BinaryIO) -> None:
        for whole, old, new in zip(original.lines, lines, edited, strict=True):
            file.write(original.encode(whole.replace(old, new, 1)))

    return find_slots(path, edited, layout, added), save


def _delimited_slots(
    path: Path, lines: list[str], layout: Layout, added: Sequence[str]
) -> list[Slot]:
    """Slots that add cells to `lines`."""
    text, table = delimited_table(path, [*map(as_read, lines)], layout.inputs, layout.keeps_spaces)
    spell = formulas.escaped if suffix_of(path) == ".csv" else str
    width = max([table.max_width, *(len(row.cells) for row in table.body)])

    def put(row: Row, cells: Sequence[Cell]) -> None:
        if not row.broken:  # Its end is unknown.
            texts = (
                spell(one) if isinstance(one, str) else "" if one is None else json.dumps(one)
                for one in cells
            )
            new = text.separator.join(
                delimited_cell(one, text.separator, text.quoting) for one in texts
            )
            last_line = row.line + "".join(row.cells).count("\n")
            lines[last_line - 1] += text.separator * (width + 1 - len(row.cells)) + new

    return _table_slots(path, table, layout, added, put)


def _conllu_slots(path: Path, lines: list[str], layout: Layout, added: Sequence[str]) -> list[Slot]:
    """Slots that fill in the target's column, since the format has no room for another."""
    table = conllu.table(path, [*map(as_read, lines)], layout.inputs)
    target = layout.target_column
    if added and (len(added) > 1 or not (is_number(target) or label(target) in conllu.FIELDS)):
        raise InputError(
            f"{path}: CoNLL-U has no room for more columns, so --out can only fill in the one "
            "that the run was trained on; leave out --out and --details to print the answers"
        )
    column = conllu.table(path, [], layout.columns).columns[-1] if added else 0

    def put(row: Row, cells: Sequence[Cell]) -> None:
        if re.search("[\t\r\n]", answer := str(cells[0])):
            raise InputError(f"CoNLL-U cannot hold {quoted(answer)}; use --json, without --out")
        if not row.broken:
            fields = lines[row.line - 1].split("\t")
            fields[column] = answer or conllu.UNSPECIFIED
            lines[row.line - 1] = "\t".join(fields)

    return _table_slots(path, table, layout, added, put)


def _lexicon_slots(
    path: Path, lines: list[str], layout: Layout, added: Sequence[str]
) -> list[Slot]:
    if added:
        raise InputError(f"{path}: a dictionary has no room for a column; leave out --out")
    table = lexicons.table(path, [*map(as_read, lines)], layout.inputs)
    return _table_slots(path, table, layout, added, lambda *_: None)


def _json_slots(path: Path, lines: list[str], layout: Layout, added: Sequence[str]) -> list[Slot]:
    """Slots that add keys to `lines`."""

    def parsed(line: str) -> object:
        try:
            return parse_record(as_read(line))
        except InputError as error:
            return error

    def put(index: int, cells: dict[str, Cell]) -> None:
        at = rows[index][0] - 1
        lines[at] = _with_cells(lines[at], cells)

    rows = [(number, parsed(line)) for number, line in enumerate(lines, 1) if line.strip()]
    return _record_slots(path, rows, layout, added, put)


def _array(path: Path, original: Verbatim, layout: Layout, added: Sequence[str]) -> _Opened:
    text = "".join(original.lines)
    with about(path):
        items = list(array_items(text))
    ends = [0, *(item.end for item in items), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(ends)]

    def put(index: int, cells: dict[str, Cell]) -> None:
        pieces[index] = _with_cells(pieces[index], cells)

    def save(file: BinaryIO) -> None:
        file.writelines(map(original.encode, pieces))

    rows = [(one.line, one.value) for one in items]
    return _record_slots(path, rows, layout, added, put), save


def _with_cells(text: str, cells: dict[str, Cell]) -> str:
    """Text that ends in a JSON object or list, with more in that."""
    start, bracket, end = text.rpartition(text.rstrip()[-1])
    new = json.dumps(cells if bracket == "}" else [*cells.values()], ensure_ascii=False)[1:-1]
    body = start.rstrip()
    return f"{body}{', ' * (body[-1] not in '{[')}{new}{start[len(body) :]}{bracket}{end}"


def _parquet(path: Path, layout: Layout, added: Sequence[str]) -> _Opened:
    table, columns = parquet.read_table(path), defaultdict[str, list[Cell]](list)

    def put(index: int, cells: dict[str, Cell]) -> None:
        for name, cell in cells.items():
            columns[name].append(cell)

    rows = list(enumerate(parquet.records_of(table), 1))
    save = partial(parquet.write_table, table, columns)
    return _record_slots(path, rows, layout, added, put), save


def _workbook(path: Path, layout: Layout, added: Sequence[str]) -> _Opened:
    title, rows = read_sheet(path, layout.inputs)
    table = find_table(path, rows, layout.inputs)
    if not rows:
        raise InputError(f"{path}: {NO_ROWS}")
    from iterdec.files.sheet_edits import EditedSheet  # Needs the xlsx extra.

    sheet = EditedSheet(path, title)
    width = sheet.used_width((table.header or rows[0]).line)

    def put(row: Row, values: Sequence[Cell]) -> None:
        for column, value in enumerate(values, width + 1):
            if value is not None:
                sheet.put(row.line, column, value, like=width if table.is_header(row) else column)

    return _table_slots(path, table, layout, added, put), sheet.save
