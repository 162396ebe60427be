"""Examples and sources that a program holds: in lists, in columns, or in a data frame."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from itertools import starmap
from typing import Any, Protocol, TypeGuard

from iterdec.core.errors import InputError, about, quoted
from iterdec.core.steps import Example, Tokens
from iterdec.files.pairs import Layout, row_examples, row_source
from iterdec.files.records import Unordered
from iterdec.files.sheets import Placed
from iterdec.files.spacing import Spacing
from iterdec.files.text import MAX_FILE_LINES, is_text


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...

    def __len__(self) -> int: ...


Rows = Sequence[Sequence[object] | Mapping[str, object]] | Mapping[str, Collection[object]] | Frame
"""A list of rows, a dictionary of columns, or a pandas or Polars frame."""


def is_rows(value: object) -> TypeGuard[Rows]:
    return isinstance(value, list | tuple | Mapping) or _is_frame(value)


def listed_examples(rows: Rows, layout: Layout, spacing: Spacing | None = None) -> list[Example]:
    """Each row is a source and its target, or a dictionary like a line of JSON Lines."""
    if len(rows) > MAX_FILE_LINES:
        raise InputError(f"more than the limit of {MAX_FILE_LINES:,} rows; give fewer")
    numbered = (Placed(f"row {index}", 0, row) for index, row in enumerate(_each_row(rows)))
    if not (examples := list(row_examples(numbered, layout, spacing or Spacing()))):
        raise InputError("no examples; add a source and its target")
    for index, one in enumerate(examples):
        if not is_text("".join(one.source + one.answer)):
            raise InputError(f"row {index}: holds a NUL character, which is not text; remove it")
    return examples


def listed_sources(sources: Iterable[object] | Rows, layout: Layout) -> Iterator[Tokens]:
    """They are read as they are needed."""
    if isinstance(sources, str):
        raise InputError("expected a list of sources, not one string; put it in brackets")
    if not isinstance(sources, Iterable):
        raise InputError(f"expected a list of sources, not {type(sources).__name__}")

    def tokens(index: int, row: Any) -> Tokens:
        # A source is text, or else a row that holds its columns.
        has_cells = isinstance(row, list) and (layout.notation.columns > 1 or len(row) == 1)
        is_row = has_cells or isinstance(row, tuple)
        with about(f"source {index}"):
            return layout.notation.read_source(row_source(row, layout) if is_row else row)

    return starmap(tokens, enumerate(_each_row(sources)))


def _each_row(rows: Any) -> Iterable[object]:
    """Shaped like those of JSON. A frame's row is a record in which a repeated name shows."""
    if isinstance(rows, Mapping):
        names, cells = list(rows), _across(rows)
    elif _is_frame(rows):
        names = list(rows.columns)
        cells = rows.iter_rows() if hasattr(rows, "iter_rows") else rows.itertuples(False, None)
    else:
        return map(_plain, rows)
    if all(isinstance(name, int) for name in names):  # As pandas reads a file with no header.
        return (_plain(row[0] if len(names) == 1 else row) for row in cells)
    return (tuple(zip(map(str, names), map(_plain, row), strict=True)) for row in cells)


def _across(columns: Mapping[object, Any]) -> Iterable[tuple[object, ...]]:
    """The rows of a dictionary of columns."""
    for name, cells in columns.items():
        if isinstance(cells, str | bytes | Mapping | Set) or not isinstance(cells, Collection):
            raise InputError(
                f"a dictionary holds columns, but {quoted(str(name))} is no list; "
                "give each key a list of cells, or put a single row in brackets"
            )
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise InputError(
            f"the columns have from {min(lengths):,} to {max(lengths):,} cells; "
            "give each a cell for every row"
        )
    return zip(*columns.values(), strict=True)


def _is_frame(value: object) -> bool:
    # Asked of the class, since a frame takes an unknown attribute for a column.
    return hasattr(type(value), "iter_rows") or hasattr(type(value), "itertuples")


def _plain(value: Any, depth: int = 8) -> object:
    """As JSON gives them: a record as a tuple of keys and values, and cells or tokens as a list."""
    if isinstance(value, str):
        return value
    if not depth:  # It may hold itself.
        return type(value)
    if isinstance(value, Mapping):
        return Unordered((str(key), _plain(one, depth - 1)) for key, one in value.items())
    is_array = getattr(value, "ndim", None) == 1 and not hasattr(value, "index")  # Of NumPy.
    if isinstance(value, list | tuple) or is_array:
        return [_plain(one, depth - 1) for one in value]
    return value
