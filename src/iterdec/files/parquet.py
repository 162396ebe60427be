"""Parquet files, with the `parquet` extra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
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
    """Its rows. Cells that are not text, whole numbers or lists are given only as their type."""
    from pyarrow import types

    def values(column: Any) -> Sequence[object]:
        kind = column.type.value_type if types.is_dictionary(column.type) else column.type
        is_plain = types.is_integer(kind) or "string" in str(kind) or types.is_null(kind)
        return column.to_pylist() if is_plain else [kind] * len(column)

    for batch in table.to_batches():
        for row in zip(*map(values, batch.columns), strict=True):
            yield tuple(zip(table.column_names, row, strict=True))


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
