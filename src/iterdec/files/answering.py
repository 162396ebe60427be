"""A user's table: the sources in it, and its copy with columns of answers."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iterdec.core.errors import InputError, quoted
from iterdec.core.notes import note
from iterdec.files import conllu, lexicons, parquet
from iterdec.files.atomic import replacing
from iterdec.files.delimited import split_rows
from iterdec.files.pairs import (
    DELIMITED,
    JSON_LINES,
    PARALLEL,
    WORKBOOKS,
    Layout,
    is_json_lines,
    read_array,
    suffix_of,
)
from iterdec.files.records import has_key, parse_record
from iterdec.files.slots import NO_ROWS, Cell, open_slots
from iterdec.files.tables import (
    TOP_LINES,
    header_separator,
    is_number,
)
from iterdec.files.text import (
    is_pipe,
    line_error,
    open_binary,
    stream_lines,
)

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


def is_table(path: Path, layout: Layout) -> bool:
    """Whether a file holds rows with the source in them, or just a source on each line."""
    suffix, wanted = suffix_of(path), layout.inputs[:1]
    if suffix in (*WORKBOOKS, *parquet.SUFFIXES, conllu.SUFFIX, lexicons.SUFFIX):
        return True
    is_named_so = suffix in DELIMITED + JSON_LINES
    # Any other pipe is answered as its lines arrive.
    if suffix in PARALLEL or (is_pipe(path) and not is_named_so):
        return False
    if read_array(path):
        return True
    if not (top := _top_lines(path)):
        return False
    if is_json_lines(path, top):
        return is_named_so or _has_key(top[0], wanted[0].name)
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
    if suffix_of(out) not in (JSON_LINES if suffix in JSON_LINES else [suffix]) or (
        suffix in WORKBOOKS and out.suffix.lower() != suffix
    ):
        raise InputError(f"{out}: must have the format of {path.name}; give it the same suffix")
