"""A user's table: the sources in it, and its copy with columns of answers."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.core.notes import note
from iterdec.files import conllu, lexicons
from iterdec.files.atomic import replacing
from iterdec.files.delimited import split_rows
from iterdec.files.pairs import Layout, row_source
from iterdec.files.records import Unordered, has_key, parse_record
from iterdec.files.sheets import (
    DELIMITED,
    JSON_LINES,
    NO_ROWS,
    PARALLEL,
    PARQUET,
    WORKBOOKS,
    Cell,
    Placed,
    Sheet,
    is_json_lines,
    suffix_of,
)
from iterdec.files.tables import TOP_LINES, header_separator, is_number, label
from iterdec.files.text import is_pipe, line_error, open_binary, stream_lines

DETAILS = ("status", "confidence", "reliability", "unfamiliar", "known")


class Reply(NamedTuple):
    answer: str
    details: Sequence[Cell] = ()
    """As in `DETAILS`. Those left off the end are blank."""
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
    sheet = layout.open(path, layout.inputs, added)
    if not (rows := _with_sources(path, sheet, layout)):
        raise InputError(f"{path}: {NO_ROWS}")
    names = _name_columns(sheet, [placed.row for placed, _ in rows], added)
    asked = {
        index: source
        for index, (_, source) in enumerate(rows)
        if isinstance(source, str) and not layout.notation.is_blank(source)
    }

    def fill(placed: Placed, *cells: Cell) -> None:
        if sheet.table or isinstance(placed.row, tuple | list):  # Nothing else has room for it.
            sheet.put(placed.at, dict(itertools.zip_longest(names, cells[: len(names)])))

    errors = []
    with replacing(out) as (file,):  # Opened first, so that a bad path wastes no decoding.
        replies = dict(zip(asked, answer(list(asked.values())) if asked else [], strict=True))
        for index, (placed, source) in enumerate(rows):
            try:
                if isinstance(source, InputError):
                    raise source
                reply = replies.get(index, Reply("", ("empty",)))
                fill(placed, reply.answer, *reply.details)
                errors += [line_error(path, placed.line, reply.problem)] if reply.problem else []
            except InputError as error:
                errors.append(line_error(path, placed.line, error))
                fill(placed, "", "error")
        sheet.save(file)
    return errors


def read_sources(path: Path, layout: Layout) -> list[tuple[int, str | InputError]]:
    """The line and the source of each row of a table, or why the row has no source."""
    rows = _with_sources(path, layout.open(path, layout.inputs), layout)
    return [(placed.line, source) for placed, source in rows]


def _with_sources(
    path: Path, sheet: Sheet, layout: Layout
) -> list[tuple[Placed, str | InputError]]:
    def source(row: object) -> str | InputError:
        try:
            return row if isinstance(row, InputError) else row_source(row, layout)
        except InputError as error:
            return error

    def has_columns(row: object) -> bool:
        if not isinstance(row, tuple):
            return isinstance(row, list)
        is_ordered = not isinstance(row, Unordered)
        return all(has_key(row, one) or (is_ordered and is_number(one)) for _, one in layout.inputs)

    rows = [(placed, source(placed.row)) for placed in sheet.rows]
    if rows and not (sheet.table or any(has_columns(placed.row) for placed, _ in rows)):
        first, problem = rows[0]
        raise line_error(path, first.line, problem)
    return rows


def _name_columns(sheet: Sheet, rows: Sequence[object], added: Sequence[str]) -> list[str]:
    """Names for the new columns that are not taken. Each header gains them."""
    headers = sheet.table.headers if sheet.table else []
    taken = {key for row in rows if isinstance(row, tuple) for key, _ in row}
    labels = set(map(label, taken.union(*(header.cells for header in headers))))

    def free(name: str) -> str:
        numbered = (f"model_{name}_{number}" for number in itertools.count(2))
        names = itertools.chain([name, f"model_{name}"], numbered)
        return next(name for name in names if name not in labels)

    names = list(map(free, added))
    for header in headers:
        sheet.put(header, {name: name for name in names})
    return names


def is_table(path: Path, layout: Layout) -> bool:
    """Whether a file holds rows with the source in them, or just a source on each line."""
    suffix, wanted = suffix_of(path), layout.inputs[:1]
    if suffix in (*WORKBOOKS, *JSON_LINES, *PARQUET, conllu.SUFFIX, lexicons.SUFFIX):
        return True
    is_named_so = suffix in DELIMITED
    # Any other pipe is answered as its lines arrive.
    if suffix in PARALLEL or (is_pipe(path) and not is_named_so):
        return False
    if not (top := _top_lines(path)):
        return False
    if is_json_lines(path, top):
        return _has_key(top[0], wanted[0].name)
    # Without a table's suffix, one line that is a column's name may well be a word of a list.
    names = wanted if is_named_so else [one for one in layout.columns if not is_number(one.name)]
    if (is_named_so or len(names) > 1) and header_separator(path, top, names):
        return True
    found = _has_more_cells(path, top, layout)
    if is_named_so and not found:
        last = max((int(name) for _, name in layout.inputs if is_number(name)), default=0)
        lacking = last or f"named {quoted(wanted[0].name)}"
        note(
            f"{path} has no column {lacking}, so each whole line is a source, "
            f"starting with {quoted(top[0])}; to answer one column, pass --source-column"
        )
    return found


def _top_lines(path: Path) -> list[str]:
    top: list[str] = []
    if is_pipe(path) or os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
        with open_binary(path) as file, suppress(InputError):  # The next to read it will say why.
            lines = itertools.islice(stream_lines(file, str(path)), TOP_LINES)
            top.extend(line for line in lines if isinstance(line, str) and line.strip())
    return top


def _has_more_cells(path: Path, lines: list[str], layout: Layout) -> bool:
    """Whether most rows of a file with no header hold more than a line of input does."""
    if not all(name == role == "source" or is_number(name) for role, name in layout.inputs):
        return False
    last = max((int(name) for _, name in layout.inputs if is_number(name)), default=0)
    least = max(last, len(layout.inputs) + (not last or suffix_of(path) not in DELIMITED))
    if suffix_of(path) == ".csv":
        widths = [len(row.cells) for row in split_rows(path, lines, layout.inputs, False).rows]
    else:  # Commas are text here, so no separator is looked for.
        widths = [line.count("\t") + 1 for line in lines]
    return 2 * sum(width >= least for width in widths) > len(widths)


def _has_key(line: str, name: str) -> bool:
    try:
        return has_key(parse_record(line), name)
    except InputError:
        return False


def _check_paths(path: Path, out: Path) -> None:
    suffix = suffix_of(path)
    if suffix in PARALLEL:
        raise InputError(f"{path}: plain lines, not a table; leave out --out to print the answers")
    if suffix_of(out) not in (JSON_LINES if suffix in JSON_LINES else [suffix]):
        raise InputError(f"{out}: must have the format of {path.name}; give it the same suffix")
    if suffix in WORKBOOKS + PARQUET and out.suffix.lower() != suffix:
        raise InputError(f"{out}: this format cannot be compressed; end its name in {suffix}")
