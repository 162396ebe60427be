import gzip
import os
import stat

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from iterdec.core.errors import InputError
from iterdec.core.steps import Example, tokenise
from iterdec.files import writing
from iterdec.files.pairs import Layout, read_examples
from iterdec.files.writing import write_pairs, write_traces

NAMES = ["a.tsv", "a.csv", "a.xlsx", "a.jsonl", "a.src", "A.TSV.GZ", "a.tgt.gz"]
UNITS = ["words", "characters"]
PAIRS = [(' say  "hi" , é; ', "=1+1"), ("007", ""), ("#N/A", " "), ('"a', "-1"), ("x", "")]

PIECES = [*' ",;|=\\a1é\t\xa0\u2028\ufeff\x0c', "source", "target", "_x000D_", "sep="]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(max_size=3)
quick = settings(
    max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def assert_reads_back(path, pairs):
    for unit in UNITS:
        examples = [Example(tokenise(s, unit), tokenise(t, unit)) for s, t in pairs]
        assert read_examples(path, Layout(unit)) == examples


@pytest.mark.parametrize("name", NAMES)
def test_awkward_text_is_written(tmp_path, name):
    path = tmp_path / "new" / "folder" / name
    assert write_pairs(path, iter(PAIRS)) == len(PAIRS)
    assert_reads_back(path, PAIRS)


@pytest.mark.parametrize("name", NAMES[:5])
@quick
@given(pairs=st.lists(st.tuples(texts.filter(str.strip), texts), min_size=1, max_size=3))
def test_pairs_read_back_the_same_or_are_refused(tmp_path, name, pairs):
    try:
        write_pairs(tmp_path / name, pairs)
    except InputError:
        return
    assert_reads_back(tmp_path / name, pairs)


@quick
@given(source=texts, steps=st.lists(texts, min_size=1, max_size=3))
def test_traces_read_back_the_same_or_are_refused(tmp_path, source, steps):
    try:
        write_traces(tmp_path / "a.jsonl.gz", [(source, steps, steps[-1])])
    except InputError:
        return
    for unit in UNITS:
        outputs = tuple(tokenise(step, unit) for step in steps)
        example = Example(tokenise(source, unit), outputs[-1], outputs)
        assert read_examples(tmp_path / "a.jsonl.gz", Layout(unit)) == [example]


def test_other_toolkits_get_the_text_unchanged(tmp_path):
    pairs = [('say "a", b', "=c [END]")]
    write_pairs(tmp_path / "a.tsv.gz", pairs)
    write_pairs(tmp_path / "a.csv", pairs)
    assert write_traces(tmp_path / "a.jsonl", [("é", ["b", "c"], "c")]) == 1
    tsv = gzip.decompress((tmp_path / "a.tsv.gz").read_bytes())
    assert tsv == b'source\ttarget\nsay "a", b\t=c [END]\n'
    assert (tmp_path / "a.csv").read_bytes() == b'source,target\n"say ""a"", b",=c [END]\n'
    trace = '{"source": "é", "steps": ["b", "c"], "target": "c"}\n'
    assert (tmp_path / "a.jsonl").read_bytes() == trace.encode()


def test_workbook_cells_are_text(tmp_path):
    write_pairs(tmp_path / "a.xlsx", [("=1+1", "#N/A")])
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.data_type, cell.number_format) for cell in cells] == [("s", "@")] * 2


@pytest.mark.parametrize(
    ("name", "pair", "message"),
    [
        ("a.tsv", ("a\tb", "c"), "TSV cannot hold"),
        ("a.tsv", ('"a , b"', "c"), "TSV cannot hold"),
        ("a.csv", ("source", "target"), "repeat of the header"),
        ("a.csv", ("a", "b" * 200_000), "a CSV cell holds"),
        ("a.src", ("a", "b\nc"), "cannot be part of a line"),
        ("a.src.gz", ("a", "\ufeffb"), "byte-order mark"),
        ("a.jsonl", (" ", "b"), "the source is empty"),
        ("a.jsonl", ("a", "b" * 2**20), "longer than the limit"),
        ("a.xlsx", ("a", "\x1b"), "xlsx cannot hold"),
        ("a.xlsx", ("a", "b" * 40_000), "an xlsx cell holds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_leaves_the_old_files_and_no_others(tmp_path, name, pair, message):
    write_pairs(tmp_path / name, PAIRS)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=f"{name}, example 2: .*{message}"):
        write_pairs(tmp_path / name, [("a", "b"), pair])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", NAMES)
def test_an_interruption_leaves_nothing(tmp_path, name):
    def pairs():
        yield "a", "b"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_pairs(tmp_path / name, pairs())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("write", "name"),
    [(write_pairs, "a.txt"), (write_pairs, "a.xlsx.gz"), (write_traces, "a.tsv")],
)
def test_an_unknown_format_is_refused_before_any_work(tmp_path, write, name):
    with pytest.raises(InputError, match="end the name in"):
        write(tmp_path / "new" / name, map(pytest.fail, ["an example was made"]))
    assert not list(tmp_path.iterdir())


def test_other_refusals(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no examples"):
        write_pairs(tmp_path / "a.tsv", [])
    with pytest.raises(InputError, match="no steps"):
        write_traces(tmp_path / "a.jsonl", [("a", [], "")])
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        write_pairs(tmp_path / "file" / "a.tsv", PAIRS)
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", 2)
    with pytest.raises(InputError, match="example 2: a sheet holds 2 rows"):
        write_pairs(tmp_path / "a.xlsx", PAIRS)


def test_permissions_follow_the_umask(tmp_path):
    old = os.umask(0o027)
    try:
        write_pairs(tmp_path / "a.tsv", PAIRS)
    finally:
        os.umask(old)
    assert stat.S_IMODE((tmp_path / "a.tsv").stat().st_mode) == 0o640
