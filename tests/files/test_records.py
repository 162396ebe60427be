import gzip
import json

import pandas as pd
import polars as pl
import pytest

from iterdec.core.errors import InputError
from iterdec.files import text
from iterdec.files.answering import Reply, answer_table
from iterdec.files.memory import listed_examples
from iterdec.files.pairs import Layout, read_examples

PAIRS = [("a é", 'x "y"'), ("{b}]", ""), ("NA", "007")]
RECORDS = [{"id": n, "Source": a, "target": b} for n, (a, b) in enumerate(PAIRS)]
EXAMPLES = listed_examples(PAIRS, Layout())


@pytest.mark.parametrize(
    "rows",
    [
        RECORDS,
        pd.DataFrame(RECORDS, index=[7, 7, 1]),
        pd.DataFrame(RECORDS).astype({"Source": "category"}),
        pd.DataFrame(PAIRS),
        pl.DataFrame(RECORDS),
    ],
)
def test_rows_in_memory_read_alike(rows):
    assert listed_examples(rows, Layout()) == EXAMPLES


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_whole_numbers_are_text_and_what_may_have_changed_is_refused(frame):
    def read(*targets):
        return listed_examples(frame({"source": ["a", "b"], "target": [*targets]}), Layout())

    assert [one.answer for one in read(1, 20)] == [("1",), ("20",)]
    with pytest.raises(InputError, match="row 1: 'target' is not a string but missing"):
        read("x", None)
    with pytest.raises(InputError, match="row 0: 'target' is not a string"):
        read(1.5, 2.0)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS).encode(),
        json.dumps(PAIRS).encode(),
        json.dumps(RECORDS, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        f"\n{json.dumps(RECORDS, ensure_ascii=False)}\n\n".encode("utf-16"),
        gzip.compress(json.dumps(RECORDS).encode()),
        json.dumps([one | {"note": "x" * 2**19} for one in RECORDS]).encode(),
    ],
    ids=range(6),
)
def test_a_json_array_reads_however_it_was_saved(content, tmp_path):
    (path := tmp_path / "a.json").write_bytes(content)
    assert read_examples(path) == EXAMPLES


@pytest.mark.parametrize("end", ["", ",]", '][["c", "d"]]', ' ["c", "d"]]'])
def test_a_json_array_that_is_cut_or_joined_is_refused(end, tmp_path):
    (path := tmp_path / "a.json").write_text(f'[["a", "b"]{end}')
    with pytest.raises(InputError, match="not one valid JSON array"):
        read_examples(path)


def test_parquet_reads_from_either_library_within_the_limit(tmp_path, monkeypatch):
    path, frame = tmp_path / "a.parquet", pd.DataFrame(RECORDS, index=[5, 3, 1])
    frame.assign(when=pd.Timestamp("2020-01-01")).astype({"Source": "category"}).to_parquet(path)
    assert read_examples(path) == EXAMPLES
    pl.DataFrame(RECORDS).write_parquet(path)
    assert read_examples(path) == EXAMPLES
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read_examples(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not Parquet, or damaged"):
        read_examples(path)


FORMS = {
    ".csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    ".xlsx": (lambda frame, path: frame.to_excel(path, index=False), pd.read_excel),
    ".parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    ".json": (lambda frame, path: frame.to_json(path, orient="records", indent=1), pd.read_json),
    ".jsonl": (
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True),
    ),
}


@pytest.mark.parametrize("suffix", FORMS)
def test_every_table_gains_the_same_details(suffix, tmp_path):
    def answer(sources):
        return [Reply(one.upper(), ("halted", 0.5, 0.25, one == "b}", False)) for one in sources]

    (write, read), path, out = FORMS[suffix], tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    write(pd.DataFrame({"source": ["a", None, "b}"], "status": [1, 2, 3]}), path)
    assert answer_table(path, out, Layout(), answer, details=True) == []
    found = read(out)
    details = "model_status confidence reliability unfamiliar known"
    assert " ".join(found) == f"source status answer {details}"
    assert found.loc[2].tolist() == ["b}", 3, "B}", "halted", 0.5, 0.25, True, False]
    assert found["model_status"].tolist() == ["halted", "empty", "halted"]
