"""A user's table: the sources in it, and its copy with columns of answers."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.core.notes import note
from iterdec.files import parquet
from iterdec.files.atomic import replacing
from iterdec.files.delimited import split_rows
from iterdec.files.pairs import (
    DELIMITED,
    JSON_LINES,
    PARALLEL,
    WORKBOOKS,
    Layout,
    read_array,
    suffix_of,
)
from iterdec.files.records import has_key, parse_record
from iterdec.files.slots import NO_ROWS, Cell, open_slots
from iterdec.files.tables import (
    TOP_LINES,
    find_header,
    header_separator,
    is_number,
)
from iterdec.files.text import (
    line_error,
    open_binary,
    stream_lines,
)
from iterdec.files.workbooks import read_sheet

DETAILS = ("status", "confidence", "reliability", "unfamiliar")


class Reply(NamedTuple):
    answer: str
    details: Sequence[Cell] = ()
    """As in `DETAILS`."""
    problem: InputError | None = None


def answer_table(
    path: Path,
    out: Path,
    layout: Layout,
    answer: Callable[[list[str]], Iterable[Reply]],
    details: bool = False,
) -> list[InputError]:
    """Copy a table to `out` with a column of answers, and return the faults of single rows."""
    _check_paths(path, out)
    added = ("answer", *DETAILS) if details else ("answer",)
    slots, save = open_slots(path, layout, added)
    if not slots:
        raise InputError(f"{path}: {NO_ROWS}")
    asked = {
        index: slot.source
        for index, slot in enumerate(slots)
        if isinstance(slot.source, str) and not layout.notation.is_blank(slot.source)
    }

    def unanswered(status: str) -> list[Cell]:
        return ["", status, None, None, None] if details else [""]

    errors = []
    with replacing(out) as (file,):  # Opened first, so that a bad path wastes no decoding.
        replies = dict(zip(asked, answer(list(asked.values())) if asked else [], strict=True))
        for index, slot in enumerate(slots):
            try:
                if isinstance(slot.source, InputError):
                    raise slot.source
                if (reply := replies.get(index)) is None:
                    slot.fill(unanswered("empty"))
                    continue
                slot.fill([reply.answer, *reply.details][: len(added)])
                errors += [line_error(path, slot.line, reply.problem)] if reply.problem else []
            except InputError as error:
                errors.append(line_error(path, slot.line, error))
                slot.fill(unanswered("error"))
        save(file)
    return errors


def read_sources(path: Path, layout: Layout) -> list[tuple[int, str | InputError]]:
    """The line and the source of each row of a table, or why the row has no source."""
    return [(slot.line, slot.source) for slot in open_slots(path, layout)[0]]


def names_sources(path: Path, layout: Layout) -> bool:
    """Whether a file is a table that has the source's column, by its name or by its number."""
    suffix, wanted = suffix_of(path), layout.inputs[:1]
    column = wanted[0].name
    last = max((int(name) for _, name in layout.inputs if is_number(name)), default=0)
    if suffix in WORKBOOKS:
        return bool(last) or find_header(read_sheet(path, wanted)[1], wanted) is not None
    if suffix in parquet.SUFFIXES or read_array(path):  # They have no lines to be sources.
        return True
    is_table = suffix in DELIMITED + JSON_LINES
    # With no such suffix, only a column past those that a line of input has can show a table.
    may_be_table = is_table or 1 < layout.notation.columns < last
    # A named pipe can be read only once.
    if not may_be_table or not os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
        return False
    top: list[str] = []
    with open_binary(path) as file, suppress(InputError):  # Whatever reads it next will say why.
        lines = itertools.islice(stream_lines(file, str(path)), TOP_LINES)
        top.extend(line for line in lines if isinstance(line, str))
    if suffix in JSON_LINES:
        found = any(_has_key(line, column) for line in top)
    else:
        found = header_separator(path, top, wanted) is not None or _reaches(path, top, layout, last)
    if is_table and not found and (first := next(filter(str.strip, top), "")):
        lacking = last or f"named {quoted(column)}"
        note(
            f"{path} has no column {lacking}, so each whole line is a source, "
            f"starting with {quoted(first)}; to answer one column, pass --source-column"
        )
    return found


def _reaches(path: Path, lines: list[str], layout: Layout, column: int) -> bool:
    if not column:
        return False
    if suffix_of(path) != ".csv":  # Commas are text here, so no separator is looked for.
        return next(filter(str.strip, lines), "").count("\t") + 1 >= column
    rows = split_rows(path, lines, layout.inputs, keep_spaces=False).rows
    return any(len(row.cells) >= column for row in rows[:1])


def _has_key(line: str, name: str) -> bool:
    try:
        return has_key(parse_record(line), name)
    except InputError:
        return False


def _check_paths(path: Path, out: Path) -> None:
    suffix = suffix_of(path)
    if suffix in PARALLEL:
        raise InputError(f"{path}: plain lines, not a table; leave out --out to print the answers")
    if suffix_of(out) not in (JSON_LINES if suffix in JSON_LINES else [suffix]) or (
        suffix in WORKBOOKS and out.suffix.lower() != suffix
    ):
        raise InputError(f"{out}: must have the format of {path.name}; give it the same suffix")
