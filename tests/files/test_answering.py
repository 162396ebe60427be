import datetime
import gzip

import openpyxl
import pytest
from openpyxl.styles import Font

from iterdec.core.errors import InputError
from iterdec.files.answering import Reply, answer_table, is_table, read_sources
from iterdec.files.pairs import Layout


def shout(sources):
    refusal = Reply("", problem=InputError("refused"))
    return [refusal if source == "bad" else Reply(source.upper()) for source in sources]


@pytest.fixture
def answered(tmp_path):
    def answered(suffix, data, **layout):
        path, out = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
        path.write_bytes(data)
        errors = answer_table(path, out, Layout(**layout), shout)
        assert path.read_bytes() == data
        return out.read_bytes(), [str(error).removeprefix(f"{path}, ") for error in errors]

    return answered


@pytest.mark.parametrize(
    ("suffix", "before", "after"),
    [
        (".csv", 'source\na\n\n"b, c"', 'source,answer\na,A\n\n"b, c","B, C"'),
        (".tsv", "a, b\nc, d\n", "a, b\tA, B\nc, d\tC, D\n"),
        (".tsv", "source\tnote\na\n\tx\n", "source\tnote\tanswer\na\t\tA\n\tx\t\n"),
        (".tsv", 'source\n"say ""a"""\n', 'source\tanswer\n"say ""a"""\t"SAY ""A"""\n'),
        (".tsv", '"source"\n"a"\n', '"source"\t"answer"\n"a"\t"A"\n'),
        (".tsv", 'source\tnote\na\t"x\ny"\n', 'source\tnote\tanswer\na\t"x\ny"\tA\n'),
        (".csv", "source\na\rb\n", "source,answer\na\rb,A B\n"),
        (".csv", "source\ra\rb\r", "source,answer\ra,A\rb,B\r"),
        (".csv", "source,Answer\na,b\n", "source,Answer,model_answer\na,b,A\n"),
        (".csv", "source\na\nsource\nb\n", "source,answer\na,A\nsource,answer\nb,B\n"),
        (".csv", 'source,note\na,"x\r\ny"\n', 'source,note,answer\na,"x\r\ny",A\n'),
        (
            ".csv",
            'sep=;\nTitle\n;\nid;Source\n"007";a\n;\n',
            'sep=;\nTitle\n;\nid;Source;answer\n"007";a;A\n;\n',
        ),
        (
            ".jsonl",
            '{"n":1.50,"Source":"é"} \n\n{"source": null, "answer": {}}',
            '{"n":1.50,"Source":"é", "model_answer": "É"} \n\n'
            '{"source": null, "answer": {}, "model_answer": ""}',
        ),
    ],
)
def test_a_text_table_only_gains_a_column(answered, suffix, before, after):
    assert answered(suffix, before.encode()) == (after.encode(), [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_encoding_and_line_ends_are_kept(answered, encoding):
    packed, _ = answered(".tsv.gz", gzip.compress("\ufeffsource\r\né\r\n".encode(encoding)))
    assert gzip.decompress(packed) == "\ufeffsource\tanswer\r\né\tÉ\r\n".encode(encoding)


def test_the_layout_picks_the_column_and_keeps_spaces(answered):
    assert answered(".csv", b"1,a\n", source_column="2")[0] == b"1,a,A\n"
    written, _ = answered(".csv", b"id,Raw\n1, a \n", source_column="raw", unit="characters")
    assert written == b'id,Raw,answer\n1, a ," A "\n'


def test_a_bad_row_costs_no_other_its_answer(answered):
    written, errors = answered(".csv", b'id,source\n1,bad\n2,caf\xe9\n3,a,b\n4,"c\n5\n6,d\n')
    assert written == b'id,source,,answer\n1,bad,,\n2,caf\xe9,,\n3,a,b,\n4,"c\n5,,,\n6,d,,D\n'
    starts = ["refused", "not valid UTF-8", "expected 2", "not valid CSV", "expected 2"]
    for line, (error, start) in enumerate(zip(errors, starts, strict=True), start=2):
        assert error.startswith(f"line {line}: {start}")


def test_a_bad_json_line_costs_no_other_its_answer(answered):
    written, errors = answered(".jsonl", b'{\n{}\n{"source": "a"}\n')
    assert written == b'{\n{"answer": ""}\n{"source": "a", "answer": "A"}\n'
    assert [error[:6] for error in errors] == ["line 1", "line 2"]


def test_a_workbook_keeps_its_sheets_formulas_and_styles(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    day = datetime.datetime(2024, 1, 2)
    for row in [["Title"], [], ["source", "sum"], ["=a", "=1+1"], [day], [], ["bad"], [7, day]]:
        sheet.append(row)
    sheet["A4"].data_type = "s"
    sheet["B3"].font = Font(bold=True)
    sheet.merge_cells("A1:E1")
    book.save(tmp_path / "in.xlsx")

    errors = answer_table(tmp_path / "in.xlsx", tmp_path / "out.xlsx", Layout(), shout)

    assert "line 5: cell A5 is stored as a date" in str(errors[0])
    assert [str(error).rpartition(", ")[2] for error in errors[1:]] == ["line 7: refused"]
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    sheet = book["Data"]
    assert [cell.value for cell in sheet["C"][2:]] == ["answer", "=A", None, None, None, "7"]
    assert [sheet["A4"].data_type, sheet["B4"].data_type, sheet["C4"].data_type] == ["s", "f", "s"]
    assert (book["Sheet"]["A1"].value, sheet["B8"].value) == ("Notes", day)
    assert sheet["C3"].font.bold
    assert str(sheet.merged_cells) == "A1:E1"


@pytest.mark.parametrize(
    ("name", "text", "out", "message"),
    [
        ("a.csv", "source\na\n", "b.tsv", "must have the format of a.csv"),
        ("a.parquet", "", "b.parquet.gz", "cannot be compressed; end its name in .parquet"),
        ("a.src", "a\n", "b.src", "not a table"),
        ("a.csv", "", "b.csv", "no rows to answer"),
        ("a.csv", "source\n", "b.csv", "no rows to answer"),
        ("a.csv", "input\na\n", "b.csv", "looks like a header.*--source-column"),
        ("a.csv", "id,name\n1,a\n", "b.csv", "looks like a header.*--source-column"),
        ("a.jsonl", '{"text": "a"}', "b.jsonl", "'source' is missing.*'text'.*--source-column"),
    ],
)
def test_a_fault_of_the_whole_table_writes_nothing(tmp_path, name, text, out, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        answer_table(tmp_path / name, tmp_path / out, Layout(), shout)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


@pytest.mark.parametrize(
    ("name", "text", "layout", "expected"),
    [
        ("rows.tsv", "7\twalk\n8\trun\n", Layout(source_column="2"), True),
        ("rows.csv", "7,walk\n8,run\n", Layout(source_column="2"), True),
        ("rows.csv", "walk\nrun\n", Layout(source_column="2"), False),
        ("rows.tsv", "Smith, John\nDoe, Jane\n", Layout(source_column="2"), False),
        ("rows.tsv", "a,b;c\nd,e;f\n", Layout(source_column="2"), False),
        ("rows.txt", "7,walk\n8,run\n", Layout(source_column="2"), False),
        ("rows", "walk\twalked\tV;PST\n", Layout(feature_column="3"), True),
        ("rows", "walk\tV;PST\n", Layout(feature_column="3"), False),
        ("words.txt", "sour\nsource\ntarget\n", Layout(), False),
        ("lines.txt", "a\tb\nc\nd\n", Layout(), False),
    ],
)
def test_numbered_columns_show_a_table_if_its_rows_reach_them(
    tmp_path, name, text, layout, expected
):
    (tmp_path / name).write_text(text)
    assert is_table(tmp_path / name, layout) == expected


def test_in_a_single_column_the_heading_in_another_case_is_a_source(tmp_path):
    (path := tmp_path / "words.csv").write_text("source\nSource\n")
    assert read_sources(path, Layout()) == [(2, "Source")]
