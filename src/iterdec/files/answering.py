"""A user's table: the sources in it, and its copy with a column of answers.

Text files are not written anew: each row's line gains a cell, so every other byte stays as it was.
"""

import copy
import itertools
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from iterdec.core.errors import InputError, quoted
from iterdec.core.notes import note
from iterdec.files.atomic import replacing
from iterdec.files.delimited import split_rows
from iterdec.files.pairs import (
    DELIMITED,
    JSON_LINES,
    PARALLEL,
    WORKBOOKS,
    Layout,
    Record,
    has_key,
    is_json_lines,
    json_text,
    json_value,
    parse_record,
    suffix_of,
)
from iterdec.files.tables import (
    TOP_LINES,
    Row,
    Table,
    find_header,
    find_table,
    header_separator,
    label,
    note_reading,
)
from iterdec.files.text import (
    NOT_TEXT,
    as_read,
    bare,
    is_text,
    line_error,
    open_binary,
    read_verbatim,
    stream_lines,
)
from iterdec.files.workbooks import read_sheet, reading_workbook, save_workbook
from iterdec.files.writing import delimited_cell, set_text

_NO_ROWS = "no rows to answer; add a source"


@dataclass(frozen=True, slots=True)
class _Slot:
    """A row that awaits its answer."""

    line: int
    source: str | InputError
    fill: Callable[[str], None]


_Save = Callable[[BinaryIO], None]


def answer_table(
    path: Path, out: Path, layout: Layout, answer: Callable[[list[str]], Iterable[str | InputError]]
) -> list[InputError]:
    """Copy a table to `out` with a column of answers, and return the faults of single rows."""
    _check_paths(path, out)
    slots, save = _open(path, layout)
    if not slots:
        raise InputError(f"{path}: {_NO_ROWS}")
    asked = {
        slot.line: slot.source
        for slot in slots
        if isinstance(slot.source, str) and not layout.notation.is_blank(slot.source)
    }
    errors = []
    with replacing(out) as (file,):  # Opened first, so that a bad path wastes no decoding.
        answers = dict(zip(asked, answer(list(asked.values())) if asked else [], strict=True))
        for slot in slots:
            outcome = answers.get(slot.line, slot.source)
            try:
                if isinstance(outcome, InputError):
                    raise outcome
                slot.fill(outcome if slot.line in asked else "")
            except InputError as error:
                errors.append(line_error(path, slot.line, error))
                slot.fill("")
        save(file)
    return errors


def read_sources(path: Path, layout: Layout) -> list[tuple[int, str | InputError]]:
    """The line and the source of each row of a table, or why the row has no source."""
    return [(slot.line, slot.source) for slot in _open(path, layout)[0]]


def names_sources(path: Path, layout: Layout) -> bool:
    """Whether a file has a table's suffix, and the source's column in its header or its keys."""
    suffix, wanted = suffix_of(path), layout.inputs[:1]
    column = wanted[0].name
    if suffix in WORKBOOKS:
        return find_header(read_sheet(path, wanted)[1], wanted) is not None
    # A named pipe can be read only once.
    if suffix not in DELIMITED + JSON_LINES or not os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
        return False
    top: list[str] = []
    with open_binary(path) as file, suppress(InputError):  # Whatever reads it next will say why.
        lines = itertools.islice(stream_lines(file, str(path)), TOP_LINES)
        top.extend(line for line in lines if isinstance(line, str))
    if suffix in JSON_LINES:
        found = any(_has_key(line, column) for line in top)
    else:
        found = header_separator(path, top, wanted) is not None
    if not found and (first := next(filter(str.strip, top), "")):
        note(
            f"{path} has no column named {quoted(column)}, so each whole line is a source, "
            f"starting with {quoted(first)}; to answer one column, pass --source-column"
        )
    return found


def _has_key(line: str, name: str) -> bool:
    try:
        return has_key(parse_record(line), name)
    except InputError:
        return False


def _open(path: Path, layout: Layout) -> tuple[list[_Slot], _Save]:
    return (_workbook if suffix_of(path) in WORKBOOKS else _text_file)(path, layout)


def _check_paths(path: Path, out: Path) -> None:
    suffix = suffix_of(path)
    if suffix in PARALLEL:
        raise InputError(f"{path}: plain lines, not a table; leave out --out to print the answers")
    if suffix_of(out) not in (JSON_LINES if suffix in JSON_LINES else [suffix]) or (
        suffix in WORKBOOKS and out.suffix.lower() != suffix
    ):
        raise InputError(f"{out}: must have the format of {path.name}; give it the same suffix")


def _free_name(taken: Iterable[str]) -> str:
    labels = set(map(label, taken))
    numbered = (f"model_answer_{number}" for number in itertools.count(2))
    names = itertools.chain(["answer", "model_answer"], numbered)
    return next(name for name in names if name not in labels)


def _table_slots(
    path: Path, table: Table, layout: Layout, put: Callable[[Row, str], None]
) -> list[_Slot]:
    """Name the new column in each header, and give every other row a slot."""
    note_reading(path, table)
    slots = []
    for row in [table.header, *table.body] if table.header else table.body:
        if table.is_header(row):
            put(row, _free_name(row.cells))
            continue
        try:
            text = layout.notation.joined(table.select(row))
            source = text if is_text(text) else InputError(NOT_TEXT)
        except InputError as error:
            source = error
        slots.append(_Slot(row.line, source, partial(put, row)))
    return slots


def _text_file(path: Path, layout: Layout) -> tuple[list[_Slot], _Save]:
    original = read_verbatim(path)
    lines = list(map(bare, original.lines))
    edited = lines.copy()
    find_slots = _json_slots if is_json_lines(path, lines) else _delimited_slots

    def save(file: BinaryIO) -> None:
        for whole, old, new in zip(original.lines, lines, edited, strict=True):
            file.write(original.encode(whole.replace(old, new, 1)))

    return find_slots(path, edited, layout), save


def _delimited_slots(path: Path, lines: list[str], layout: Layout) -> list[_Slot]:
    """Slots that add a cell to `lines`."""
    text = split_rows(path, list(map(as_read, lines)), layout.inputs, layout.keeps_spaces)
    table = find_table(path, text.rows, layout.inputs)
    width = max([table.max_width, *(len(row.cells) for row in table.body)])

    def put(row: Row, answer: str) -> None:
        if not row.broken:  # Its end is unknown.
            cell = delimited_cell(answer, text.separator, text.quoting)
            last_line = row.line + "".join(row.cells).count("\n")
            lines[last_line - 1] += text.separator * (width + 1 - len(row.cells)) + cell

    return _table_slots(path, table, layout, put)


def _json_slots(path: Path, lines: list[str], layout: Layout) -> list[_Slot]:
    """Slots that add a key to `lines`."""
    keys, slots = set[str](), []

    def put(index: int, has_keys: bool, answer: str) -> None:
        start, _, end = lines[index].rpartition("}")
        added = f'"{answer_key}": {json.dumps(answer, ensure_ascii=False)}'
        lines[index] = f"{start}{', ' if has_keys else ''}{added}}}{end}"

    for index, line in enumerate(lines):
        if not line.strip():
            continue
        fill: Callable[[str], None] = _leave
        try:
            record = parse_record(as_read(line))
            keys.update(key for key, _ in record)
            fill = partial(put, index, bool(record))
            source: str | InputError = record_source(record, layout)
        except InputError as error:
            source = error
        slots.append(_Slot(index + 1, source, fill))
    if slots and not {label(name) for _, name in layout.inputs} <= set(map(label, keys)):
        raise line_error(path, slots[0].line, slots[0].source)
    answer_key = _free_name(keys)
    return slots


def record_source(record: Record, layout: Layout) -> str:
    """A missing value is an empty cell."""
    cells = []
    for _, name in layout.inputs:
        value = json_value(record, name, layout.inputs)
        if isinstance(value, str) and not is_text(value):
            raise InputError(NOT_TEXT)
        cells.append("" if value is None else json_text(value, quoted(name)))
    return layout.notation.joined(cells)


def _leave(answer: str) -> None:
    """A line that is not a JSON object has no place for an answer."""


def _workbook(path: Path, layout: Layout) -> tuple[list[_Slot], _Save]:
    title, rows = read_sheet(path, layout.inputs)
    table = find_table(path, rows, layout.inputs)
    if not rows:
        raise InputError(f"{path}: {_NO_ROWS}")
    with reading_workbook(path) as file:
        import openpyxl

        book = openpyxl.load_workbook(file, rich_text=True, keep_vba=suffix_of(path) == ".xlsm")
    sheet = book[title]
    width = _used_width(sheet, (table.header or rows[0]).line)

    def put(row: Row, answer: str) -> None:
        cell, beside = sheet.cell(row.line, width + 1), sheet.cell(row.line, width)
        if table.is_header(row):
            for style in ("font", "fill", "border", "alignment"):
                setattr(cell, style, copy.copy(getattr(beside, style)))
        set_text(cell, answer)

    return _table_slots(path, table, layout, put), partial(save_workbook, book)


def _used_width(sheet: Any, top: int) -> int:
    """The last column with a value, a formula or a merged range, from row `top` down."""
    filled = [cell.column for row in sheet.iter_rows(top) for cell in row if cell.value is not None]
    merged = [cells.max_col for cells in sheet.merged_cells.ranges if cells.max_row >= top]
    return max(filled + merged)
