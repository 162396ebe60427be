"""Parquet files. Importing this needs the `parquet` extra."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow.parquet
from pyarrow import compute, types

from iterdec.core.errors import InputError, quoted
from iterdec.files.records import Record
from iterdec.files.text import check_size, open_binary

BATCH_ROWS = 2**16
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}
_INT96 = b"iterdec.int96"
"""In the metadata of a table that was read: how to store its times, or why they cannot be."""


def read_table(path: Path) -> Any:
    """All of a file, as a `pyarrow.Table`."""
    with open_binary(path) as file:
        reader = partial(pyarrow.parquet.ParquetFile, file)
        try:
            _check_unpacked_size(path, reader)
            table = _whole(reader())
            if old := sum(leaf.physical_type == "INT96" for leaf in reader().schema):
                coarse = _whole(reader(coerce_int96_timestamp_unit="us"))
                return _with_true_times(path, table, coarse, old)
            return table
        except (pyarrow.ArrowException, OSError, UnicodeError):
            raise InputError(f"{path}: not Parquet, or damaged; save it again") from None


def _whole(file: Any) -> Any:
    return pyarrow.Table.from_batches(_batches(file, BATCH_ROWS), file.schema_arrow)


def _batches(file: Any, rows: int) -> Iterator[Any]:
    # pyarrow cannot join the dictionaries of two row groups inside a nested column.
    for group in range(file.num_row_groups):
        yield from file.iter_batches(rows, [group])


def _leaves(column: Any) -> Iterator[Any]:
    """The arrays of plain values inside a column."""
    column = getattr(column, "storage", column)
    if types.is_struct(column.type):
        for field in column.flatten():
            yield from _leaves(field)
    elif types.is_nested(column.type):
        yield from _leaves(_as_list(column).flatten())
    else:
        yield column


def _as_list(column: Any) -> Any:
    kind = column.type
    if types.is_map(kind):
        return column.cast(pyarrow.list_(pyarrow.struct([kind.key_field, kind.item_field])))
    return column


def _check_unpacked_size(path: Path, reader: Callable[..., Any]) -> None:
    """A small file can hold one long text many times, so it is measured before it is unpacked."""
    file = reader()
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    size, stored, texts = 0, 0, []
    for group in groups:
        for at, leaf in enumerate(file.schema):
            chunk = group.column(at)
            if leaf.physical_type == "BYTE_ARRAY":
                texts.append(chunk)
                size += chunk.num_values  # Even an empty text takes room.
                # The least that the text can be, without its lengths and indices.
                stored += chunk.total_uncompressed_size - 8 * chunk.num_values
            else:
                size += chunk.num_values * _WIDTHS.get(leaf.physical_type, leaf.length)
    check_size(path, max(size, stored), file.metadata.num_rows)
    if any(name.startswith("DELTA") for chunk in texts for name in chunk.encodings):
        batches = _batches(file, 256)  # pyarrow cannot read these as dictionaries.
    else:
        batches = _batches(reader(read_dictionary=range(len(file.schema))), BATCH_ROWS)
    for batch in batches:
        size += sum(_text_size(leaf) for column in batch.columns for leaf in _leaves(column))
        check_size(path, size)


def _text_size(leaf: Any) -> int:
    values = leaf.dictionary if types.is_dictionary(leaf.type) else leaf
    if not re.fullmatch("(large_)?(string|binary)(_view)?", str(values.type)):
        return 0
    lengths = compute.binary_length(values.cast(pyarrow.large_binary()))
    return compute.sum(lengths if values is leaf else lengths.take(leaf.indices)).as_py() or 0


def _with_true_times(path: Path, table: Any, coarse: Any, old: int) -> Any:
    """The table with each of its `old` int96 columns in a unit that holds its times.

    Spark and Hive store a day and its nanoseconds. Read as nanoseconds, a far date wraps around.
    Read as microseconds, as in `coarse`, a time may lose digits.
    """

    def times(column: Any) -> list[Any]:
        leaves = (leaf for chunk in column.chunks for leaf in _leaves(chunk))
        return [leaf.cast("int64") for leaf in leaves if types.is_timestamp(leaf.type)]

    fault = ""
    for at, name in enumerate(table.column_names):
        pairs = zip(times(table[at]), times(coarse[at]), strict=True)
        differing = [(nanos, micros) for nanos, micros in pairs if not nanos.equals(micros)]
        # Multiplied, the microseconds wrap around alike.
        has_digits = any(not a.equals(compute.multiply(b, 1000)) for a, b in differing)
        if any((compute.max(compute.abs(b)).as_py() or 0) >= 2**63 // 1000 for _, b in differing):
            table = table.set_column(at, coarse.field(at), coarse[at])
            if has_digits:
                fault = (
                    f"{path}: column {quoted(name)} has both nanoseconds and dates outside the "
                    "years 1677 to 2262, which cannot be copied together; save it as microseconds"
                )
    # pyarrow writes either all of a file's times as int96, or none.
    is_all = old == sum(len(times(one)) for one in table.schema.empty_table().columns)
    if fault or is_all:
        return table.replace_schema_metadata({**(table.schema.metadata or {}), _INT96: fault})
    return table


def records_of(table: Any) -> Iterator[Record]:
    """Its rows, shaped like those of JSON: a struct or a map is a record, and a list a list.

    Values that are not text or whole numbers are given only as their type.
    """
    for batch in table.to_batches(BATCH_ROWS):
        yield from _records(table.column_names, batch.columns)


def _records(names: Sequence[str], columns: Sequence[Any]) -> Iterator[Record]:
    return (tuple(zip(names, row, strict=True)) for row in zip(*map(_cells, columns), strict=True))


def _cells(column: Any) -> Sequence[Any]:
    kind = column.type
    cells: Iterable[object]
    if types.is_dictionary(kind):
        return _cells(column.dictionary_decode())
    if types.is_struct(kind):
        cells = _records([field.name for field in kind], column.flatten())
    elif types.is_map(kind):
        entries = _cells(_as_list(column))
        cells = (tuple((str(key), item) for (_, key), (_, item) in row or ()) for row in entries)
    elif types.is_nested(kind):
        items = iter(_cells(column.flatten()))
        lengths = compute.list_value_length(column).to_pylist()
        cells = (list(islice(items, length or 0)) for length in lengths)
    else:
        is_plain = types.is_integer(kind) or "string" in str(kind) or types.is_null(kind)
        return column.to_pylist() if is_plain else [kind] * len(column)
    filled = column.is_valid().to_pylist()
    return [cell if is_filled else None for cell, is_filled in zip(cells, filled, strict=True)]


def write_table(table: Any, added: Mapping[str, Sequence[object]], file: BinaryIO) -> None:
    metadata = dict(table.schema.metadata or {})
    if int96 := metadata.pop(_INT96, None):
        raise InputError(int96.decode())
    # Spark would show only the columns that are listed here.
    metadata.pop(b"org.apache.spark.sql.parquet.row.metadata", None)
    if pandas := table.schema.pandas_metadata:
        # pandas would try to read the new columns' names as numbers or tuples, like the others.
        levels = [level["pandas_type"] for level in pandas.get("column_indexes", ())]
        if levels not in (["unicode"], ["object"]):
            metadata[b"pandas"] = json.dumps(pandas | {"column_indexes": []})
    table = table.replace_schema_metadata(metadata)
    for name, values in added.items():
        table = table.append_column(name, pyarrow.array(values))
    pyarrow.parquet.write_table(table, file, use_deprecated_int96_timestamps=int96 is not None)
