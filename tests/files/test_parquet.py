import struct
import sys
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from iterdec.core.errors import InputError
from iterdec.files import parquet, text
from iterdec.files.answering import Reply, answer_table
from iterdec.files.pairs import Layout, read_examples

FAR = pa.array([datetime(9999, 12, 31, 1, 2, 3, 4), datetime(1, 1, 1)], pa.timestamp("us"))
FINE = pa.array([1_600_000_000_123_456_789, None], pa.timestamp("ns"))


def answered(path, source="source"):
    out, layout = path.with_name("out.parquet"), Layout(source_column=source)
    assert answer_table(path, out, layout, lambda sources: map(Reply, sources)) == []
    return out


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "iterdec.files.parquet")
    monkeypatch.delattr("iterdec.files.parquet")
    with pytest.raises(InputError, match=r"pip install 'iterdec\[parquet\]'"):
        read_examples(tmp_path / "a.parquet")


def test_structs_maps_and_lists_are_shaped_like_json(tmp_path):
    far = pa.array([2**62, None, 0], pa.timestamp("ms"))  # Past what Python can hold.
    table = {
        "pair": pa.StructArray.from_arrays(
            [pa.array(["ja", None, "x"]).dictionary_encode(), far],
            ["de", "at"],
            mask=pa.array([False, False, True]),
        ),
        "map": pa.array([[("a", "b"), ("a", None)], None, []], pa.map_(pa.string(), pa.string())),
        "lists": pa.array([None, [["a"], []], [None, ["b", "c"]]]),
        "fixed": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
        "steps": pa.array([[{"n": 1}], [], None], pa.large_list(pa.struct([("n", pa.int8())]))),
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    rows = list(map(dict, parquet.records_of(parquet.read_table(tmp_path / "a.parquet"))))
    assert {name: [row[name] for row in rows] for name in table} == {
        "pair": [(("de", "ja"), ("at", far.type)), (("de", None), ("at", far.type)), None],
        "map": [(("a", "b"), ("a", None)), None, ()],
        "lists": [None, [["a"], []], [None, ["b", "c"]]],
        "fixed": [[1, 2], [3, 4], [5, 6]],
        "steps": [[(("n", 1),)], [], None],
    }


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_times_keep_their_far_dates_and_their_nanoseconds(tmp_path, store_schema):
    far = {
        "far": FAR,
        "nested": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2, 2], FAR)], ["at"]),
        "zoned": FAR.cast(pa.timestamp("us", "Asia/Tokyo")),
    }
    table, path = pa.table({"source": ["a", "b"], "fine": FINE, **far}), tmp_path / "a.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    out = answered(path)
    before, after = (pq.read_table(one, coerce_int96_timestamp_unit="us") for one in (path, out))
    assert after.drop(["answer"]).equals(before)
    assert after["far"].to_pylist() == FAR.to_pylist()
    assert pq.read_table(out)["fine"].chunk(0).equals(FINE)
    assert pq.ParquetFile(out).schema.column(1).physical_type == "INT96"


def test_int96_times_that_no_unit_holds_are_refused_only_where_they_are_copied(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"source": ["a", "b"], "target": ["c", "d"]})
    plain = {"compression": "none", "use_dictionary": False}
    pq.write_table(
        table.append_column("to", FAR), path, use_deprecated_int96_timestamps=True, **plain
    )
    nanos = 3_723_000_004_000
    path.write_bytes(path.read_bytes().replace(*(struct.pack("<q", nanos + n) for n in (0, 1))))
    assert len(read_examples(path)) == 2
    with pytest.raises(InputError, match="'to' has both nanoseconds and dates"):
        answered(path)
    assert list(tmp_path.iterdir()) == [path]


def test_other_types_pass_through(tmp_path):
    columns = {
        "source": ["a", "b"],
        "far": FAR,
        "zoned": FINE.cast(pa.timestamp("ns", "America/New_York")),
        "day": [date(9999, 12, 31), None],
        "clock": pa.array([1, 2], pa.time64("ns")),
        "span": pa.array([1, 2], pa.duration("ns")),
        "money": [Decimal("12345678901234567890.123456789"), None],
        "large": pa.array([2**64 - 1, None], pa.uint64()),
        "bytes": [b"\xff", b""],
        "map": pa.array([[("a", [1.5])], None], pa.map_(pa.string(), pa.list_(pa.float32()))),
        "nested": pa.StructArray.from_arrays([pa.array(["x", "y"]).dictionary_encode()], ["kind"]),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet", row_group_size=1)
    before, after = (parquet.read_table(one) for one in (path, answered(path)))
    assert after.drop(["answer"]).schema == pa.table(columns).schema
    assert after.drop(["answer", "nested"]).equals(before.drop(["nested"]))
    assert after["nested"].to_pylist() == [{"kind": "x"}, {"kind": "y"}]


@pytest.mark.parametrize("names", [["source", "size"], [1, 2], [("a", "b"), ("a", "c")]])
def test_pandas_reads_its_index_and_types_back(tmp_path, names):
    sizes = pd.Categorical(["s", "l"], ["s", "m", "l"], ordered=True)
    index = pd.MultiIndex.from_tuples([(5, "x"), (3, "y")], names=["n", None])
    frame = pd.DataFrame(dict(zip(names, [["a", "b"], sizes], strict=True)), index)
    frame.to_parquet(tmp_path / "a.parquet")
    found = pd.read_parquet(answered(tmp_path / "a.parquet", "1"))
    assert found.pop("answer").tolist() == ["a", "b"]
    pd.testing.assert_frame_equal(found.set_axis(frame.columns, axis=1), frame)


def test_sparks_list_of_columns_does_not_hide_the_answers(tmp_path):
    metadata = {"org.apache.spark.sql.parquet.row.metadata": "{}", "owner": "me"}
    pq.write_table(pa.table({"source": ["a"]}, metadata=metadata), tmp_path / "a.parquet")
    assert pq.read_schema(answered(tmp_path / "a.parquet")).metadata == {b"owner": b"me"}


def test_a_category_counts_as_its_text(tmp_path, monkeypatch):
    words = pa.array([f"word{number}" for number in range(5000)]).dictionary_encode()
    pq.write_table(pa.table({"source": words, "target": words}), tmp_path / "a.parquet")
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100_000)
    assert len(read_examples(tmp_path / "a.parquet")) == 5000


DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "store_schema": False}


@pytest.mark.parametrize("options", [{}, {"store_schema": False}, DELTA])
@pytest.mark.parametrize("is_nested", [False, True])
def test_one_text_many_times_counts_each_time(tmp_path, monkeypatch, options, is_nested):
    texts = pa.array(["a" * 1000] * 200).dictionary_encode()
    other = pa.ListArray.from_arrays(range(201), texts) if is_nested else texts
    table = pa.table({"source": ["a"] * 200, "target": ["b"] * 200, "other": other})
    pq.write_table(table, tmp_path / "a.parquet", **options)
    assert len(read_examples(tmp_path / "a.parquet")) == 200
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_examples(tmp_path / "a.parquet")
