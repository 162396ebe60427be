"""Parquet files, with the `parquet` extra."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from iterdec.core.errors import InputError
from iterdec.files.records import Record
from iterdec.files.text import check_size, open_binary

SUFFIXES = (".parquet", ".pq")
BATCH_ROWS = 256


def read_table(path: Path) -> Any:
    """All of a file, as a `pyarrow.Table`."""
    with _opened(path) as (pyarrow, file):
        check_size(path, 0, file.metadata.num_rows)
        batches, size = [], 0
        # A small file can hold one long text many times, so the size is checked as it grows.
        for batch in file.iter_batches(BATCH_ROWS):
            check_size(path, size := size + batch.nbytes)
            batches.append(batch)
        return pyarrow.Table.from_batches(batches, file.schema_arrow)


def records_of(table: Any) -> Iterator[Record]:
    """Its rows, shaped like those of JSON: a struct or a map is a record, and a list a list.

    Values that are not text or whole numbers are given only as their type.
    """
    for batch in table.to_batches():
        yield from _records(table.column_names, batch.columns)


def _records(names: Sequence[str], columns: Sequence[Any]) -> Iterator[Record]:
    return (tuple(zip(names, row, strict=True)) for row in zip(*map(_cells, columns), strict=True))


def _cells(column: Any) -> Sequence[Any]:
    from pyarrow import compute, list_, struct, types

    kind = column.type
    cells: Iterable[object]
    if types.is_dictionary(kind):
        return _cells(column.dictionary_decode())
    if types.is_struct(kind):
        cells = _records([field.name for field in kind], column.flatten())
    elif types.is_map(kind):
        entries = _cells(column.cast(list_(struct([kind.key_field, kind.item_field]))))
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
    import pyarrow.parquet

    for name, values in added.items():
        table = table.append_column(name, pyarrow.array(values))
    pyarrow.parquet.write_table(table, file)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"{path}: Parquet needs the parquet extra; run pip install 'iterdec[parquet]'"
        ) from None
    with open_binary(path) as file:
        try:
            yield pyarrow, pyarrow.parquet.ParquetFile(file)
        except InputError:
            raise
        except (pyarrow.ArrowException, OSError, UnicodeError):
            raise InputError(f"{path}: not Parquet, or damaged; save it again") from None
