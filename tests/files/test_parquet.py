import pyarrow as pa
import pyarrow.parquet as pq

from iterdec.files import parquet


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
