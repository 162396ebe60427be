import csv
import datetime
import gzip
import io
import json
import sys
from pathlib import Path

import openpyxl
import pytest

from iterdec.core.errors import InputError
from iterdec.core.steps import Example, Feedback
from iterdec.files.answering import is_table
from iterdec.files.delimited import split_rows
from iterdec.files.pairs import Layout, read_examples
from iterdec.runs.folder import RunFolder

HEADER = ("source", "target")
PAIRS = [
    ("append A1 , B2", "A1 B2"),
    ("the café ran", "* café ( x ) ; run ( e , x )"),
    ('say " hi "', "hi"),
    ("skip", ""),
    ("007", "NA"),
    ("007", "NA"),
]


def pairs_in(path, **layout):
    gap = "" if layout.get("unit") == "characters" else " "
    examples = read_examples(path, Layout(**layout))
    return [(gap.join(pair.source), gap.join(pair.answer)) for pair in examples]


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(rows, separator, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        data = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(*sheets, number_format=None):
        book = openpyxl.Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
            if number_format:
                sheet["B2"].number_format = number_format
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return workbook


LAYOUTS = {
    "no header": PAIRS,
    "no header, third column": [(*pair, "easy") for pair in PAIRS],
    "header": [HEADER, *PAIRS],
    "header in another case": [(" Source", "TARGET "), *PAIRS],
    "title": [("Test set, v2; final",), (), HEADER, *PAIRS],
    "other order": [("", "target", "id", "source"), *[("", t, "1", s) for s, t in PAIRS]],
    "blank rows": [(), HEADER, *PAIRS[:2], ("", ""), *PAIRS[2:], (), ()],
    "joined files": [HEADER, *PAIRS[:2], HEADER, *PAIRS[2:]],
    "joined files in two cases": [HEADER, *PAIRS[:2], ("Source", "Target"), *PAIRS[2:]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("separator", "\t,;")
def test_every_delimited_layout_gives_the_same_pairs(write, layout, separator):
    for name in ("data.tsv", "DATA.CSV", "data.txt", "data.csv.gz"):
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
            text = table(LAYOUTS[layout], separator, quoting=quoting)
            assert pairs_in(write(name, text)) == PAIRS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_workbook_layout_gives_the_same_pairs(workbook, layout):
    assert pairs_in(workbook(LAYOUTS[layout])) == PAIRS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_excel_text_exports(write, encoding):
    assert pairs_in(write("data.txt", table([HEADER, *PAIRS], "\t"), encoding)) == PAIRS


@pytest.mark.parametrize("name", ["data.jsonl", "data.jsonl.gz", "data.txt"])
def test_json_lines(write, name):
    lines = [json.dumps({"id": 1, "target": target, "Source": source}) for source, target in PAIRS]
    assert pairs_in(write(name, "\n\n".join(lines))) == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "pairs"),
    [
        ("a.tsv", '"a\tb\nc\td"\ne\tf\n', [('"a', "b"), ("c", 'd"'), ("e", "f")]),
        ("a.tsv", 'a\t"b\n\nc"\nd\te\n', [("a", "b c"), ("d", "e")]),
        ("a.tsv", 'a\t"b\nc"\td\n', [("a", '"b'), ('c"', "d")]),
        ("a.tsv", '"hi"\thi\n', [('"hi"', "hi")]),
        ("a.tsv", '"a , b"\tsay "c"\n', [('"a , b"', 'say "c"')]),
        ("a.tsv", '"a , b"\tc\n', [("a , b", "c")]),
        ("a.tsv", "source\ttarget\na\t\nb\tc\n", [("a", ""), ("b", "c")]),
        ("a.tsv", "a\u2028b\tc\fd\n", [("a b", "c d")]),
        ("a.tsv", '"a"\t"b"\tNA\n"c"\t"d"\t1e-05\n', [("a", "b"), ("c", "d")]),
        ("a.tsv", '"a"\t"b"\tTRUE\t2020-01-05 10:00:00\n', [("a", "b")]),
        ("a.tsv", '"source"\t"target"\na\tb "c"\n', [("a", 'b "c"')]),
        ("a.dict", ";; by hand\ngo\t1e-05\tG OW\n", [("go", "G OW")]),
        ("a.csv", '"a\nb", "c, d"\n', [("a b", "c, d")]),
        ("a.csv", "a , b;c\nd , e;f\n", [("a , b", "c"), ("d , e", "f")]),
        ("a.csv", "sep=;\n1,5;3\n", [("1,5", "3")]),
        ("a.jsonl", '{"source": 1.50, "target": 3}', [("1.50", "3")]),
    ],
)
def test_quotes_and_separators_inside_cells(write, name, text, pairs):
    assert pairs_in(write(name, text)) == pairs


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "", "no examples"),
        ("a.csv", "", "no examples"),
        ("a.csv", "\n,\n", "no examples"),
        ("a.tsv", "source\ttarget\n\n", "no examples"),
        ("a.tsv", "a\tb\n\nc\n", "line 3: expected 2 columns but found 1"),
        ("a.tsv", "a\tb\teasy\nc\teasy\n", "line 2: expected 3 columns but found 2"),
        ("a.tsv", "a , b\nc , d\n", "line 1: expected 2 columns but found 1"),
        ("a.tsv", "a\tb\n \tc\n", "line 2: the source is empty"),
        ("a.tsv", "a\tb [END]\n", "line 1: the token [END] is reserved"),
        ("a.tsv", "Input\tOutput\na\tb\n", "line 1: 'Input, Output' looks like a header"),
        ("a.tsv", "source\tanswer\na\tb\n", "looks like a header"),
        ("a.tsv", "source\ttarget\tTarget\na\tb\tc\n", "two columns are named target"),
        ("a.csv", "Report,\n,\na,b\n", "line 1: 'Report' looks like a title"),
        ("a.csv", "Report,\na,b\n", "line 1: 'Report' looks like a title"),
        (
            "a.csv",
            "Report,2024,\nid,from,to\n1,a,b\n",
            "line 2: 'id, from, to' looks like a header",
        ),
        ("a.csv", "src,tgt\na,b\n", "--source-column and --target-column"),
        ("a.csv", "Report,,\na,b,c\n", "line 1: 'Report' looks like a title"),
        ("a.csv", "source,target\na , b,c\n", "line 2: expected 2 columns but found 3"),
        ("a.csv", '"a\nb",c\n"d,e\nf,g\n', "line 3: not valid CSV"),
        ("a.csv", "Doe, Jo;Jo Doe\nRoe, Al ;Al Roe\n", "either ',' or ';'"),
        ("a.csv", "source,target\na,b\ntarget,source\nd,c\n", "line 3: the header is repeated in"),
        ("a.tsv", '"source"\t"target"\n"a \\"b\\""\t"c"\n', "line 2: the file's quotes"),
        ("a.csv", "1,5;3\n", "either ',' or ';'"),
        ("a.jsonl", '\n{"source": "a"', "line 2: not valid JSON"),
        pytest.param("a.jsonl", "[" * 100_000, "line 1: not valid JSON", id="deep"),
        ("a.jsonl", '[["source", "a"], ["target", "b"]]', "not a JSON object"),
        ("a.jsonl", '{"source": "a"}', "'target' is missing"),
        ("a.jsonl", '{"source": "a", "source": "b"}', "'source' is repeated"),
        ("a.jsonl", '{"source": "a", "target": null}', "'target' is not a string"),
        ("a.jsonl", '{"source": "\\ud800", "target": "b"}', "surrogate"),
        ("a.xlsx", "a\tb\n", "not a readable workbook"),
        ("a.src", "a\n", "a.tgt: no such file"),
    ],
)
def test_bad_files_are_refused_in_one_line(write, name, text, message):
    path = write(name, text)
    with pytest.raises(InputError) as raised:
        read_examples(path)
    assert message in str(raised.value)
    assert str(raised.value).startswith(str(path.with_suffix("")))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "names",
    [("a.b.src", "a.b.tgt"), ("a.src.gz", "a.tgt.gz"), ("a.src", "a.tgt.gz"), ("A.SRC", "A.TGT")],
)
def test_parallel_files_stay_aligned_whichever_is_named(write, names):
    source = write(names[0], "a\u2028b\u2029c\n\nd\ne\n\n\n")
    target = write(names[1], "x\r\n\r\ny\x85z\fw\r\n\r\n")
    assert pairs_in(source) == pairs_in(target) == [("a b c", "x"), ("d", "y z w"), ("e", "")]


@pytest.mark.parametrize(
    ("sources", "targets", "message"),
    [
        ("a\nb\nc\n", "x\ny\n", "a.src, line 3: .* a.src has 3 and a.tgt has 2"),
        ("a\n\n", "x\ny\n\n", "a.tgt, line 2: .* a.src has 1 and a.tgt has 2"),
        ("\nb\n", "x\ny\n", "a.src, line 1: the source is empty"),
        ("a\nb\n", "x\n[END]\n", "a.tgt, line 2: the token"),
    ],
)
def test_parallel_errors_name_the_file_at_fault(write, sources, targets, message):
    write("a.tgt", targets)
    with pytest.raises(InputError, match=message):
        read_examples(write("a.src", sources))


def test_workbook_values_read_as_excel_shows_them(workbook):
    today = datetime.date(2024, 1, 2)
    rows = [HEADER, (12, 42.0, today), (0.1 + 0.2, True), ("a_x000D_\nb", None)]
    assert pairs_in(workbook(rows)) == [("12", "42"), ("0.3", "TRUE"), ("a b", "")]


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        (datetime.date(2024, 1, 2), None, "is stored as a date"),
        (12345678901234567890, None, "is a number past the 15 digits"),
        (7, "000", "is a number shown as '000'"),
        ("#NAME?", None, "holds the error"),
        ("=1+1", None, "is a formula with no saved result"),
    ],
)
def test_cells_that_excel_changed_are_refused(workbook, value, number_format, message):
    with pytest.raises(InputError, match=f"line 2: cell B2 {message}"):
        read_examples(workbook([HEADER, ("a", value)], number_format=number_format))


def test_a_merged_cell_counts_for_each_of_its_rows_but_not_of_its_columns(workbook):
    path = workbook([("Spellings",), HEADER, ("ye", "the"), ("þe",), ("an", "a"), ("Verbs",)])
    book = openpyxl.load_workbook(path)
    for cells in "A1:B1", "B3:B4":
        book.worksheets[1].merge_cells(cells)
    book.save(path)
    assert pairs_in(path)[:3] == [("ye", "the"), ("þe", "the"), ("an", "a")]
    book.worksheets[1].merge_cells("A6:B6")
    book.save(path)
    with pytest.raises(InputError, match="cells A6:B6 are merged across columns"):
        read_examples(path)


def test_the_sheet_with_the_header_is_read(workbook):
    assert pairs_in(workbook([("Notes", "none")], [HEADER, *PAIRS])) == PAIRS
    with pytest.raises(InputError, match="2 sheets could hold the examples"):
        read_examples(workbook([HEADER, *PAIRS], [HEADER, *PAIRS]))


def test_a_missing_extra_is_named(workbook, monkeypatch):
    path = workbook(PAIRS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="pip install openpyxl"):
        read_examples(path)


def test_columns_are_named_in_any_letter_case(write, workbook):
    rows = [("Title",), ("source", "Clean  Name", "RAW"), *[("x", t, s) for s, t in PAIRS]]
    records = [{"source": "x", "Clean Name": t, "RAW": s} for s, t in PAIRS]
    for path in (
        write("a.csv", table(rows, ";")),
        write("a.jsonl", json_lines(*records)),
        workbook([HEADER], rows),
    ):
        assert pairs_in(path, source_column="Raw", target_column="clean name") == PAIRS


@pytest.mark.parametrize("heading", ["Last, First", "Last\nname", "an\u0303o"])
@pytest.mark.parametrize("separator", ",;")
def test_an_awkward_heading_is_found_in_training_and_in_answering(write, heading, separator):
    path = write("a.csv", table([("id", heading, "target"), ("1", "a, b", "c")], separator))
    assert pairs_in(path, source_column=heading) == [("a, b", "c")]
    assert is_table(path, Layout(source_column=heading))


@pytest.mark.parametrize("text", ["source | target\nab   | c\num |\nd | e", "ab, c\num,\nd, e"])
def test_padding_on_both_sides_or_beside_an_empty_answer(write, text):
    assert pairs_in(write("a.csv", text), unit="characters") == [
        ("ab", "c"),
        ("um", ""),
        ("d", "e"),
    ]


def test_a_comma_and_a_quote_inside_a_cell_are_no_padding(write):
    rows = [(*HEADER, "note"), ("a", "    b", 'see "x", "y"'), ("c", "    d", "")]
    found = split_rows(Path("a.csv"), table(rows, ",").splitlines(), Layout().columns, False)
    assert [tuple(row.cells) for row in found.rows] == rows


def test_columns_are_numbered_from_one(write):
    path = write("a.tsv", "a\tb\tc\nd\te\tf\n")
    assert pairs_in(path, source_column="3", target_column="1") == [("c", "a"), ("f", "d")]
    assert pairs_in(path, target_column="3") == [("a", "c"), ("d", "f")]


@pytest.mark.parametrize(
    ("name", "text", "columns", "message"),
    [
        ("a.csv", "T\nraw,Clean\n", "raw claen", "line 2: 'claen' is missing.*'Clean'.*--target-c"),
        ("a.csv", "a,b\n", "raw target", "'raw' is missing.*--source-column"),
        ("a.csv", "raw,clean\na,b\n", "raw target", "'target' is missing.*'clean'"),
        ("a.jsonl", '{"Raw": "a"}', "rwa target", "'rwa' is missing.*'Raw'.*--source-column"),
        ("a.jsonl", '{"source": "a", "steps": ["b"]}', "source gold", "'gold' is missing"),
        ("a.csv", "a,b\n", "2 target", "column 2 is both the source and the target"),
        ("a.csv", "a,b\n", "0 1", "count columns from 1"),
        ("a.csv", "a,b\n", "1 3", "expected 3 columns but found 2"),
        ("a.csv", "source,target\na,b\n", "2 1", "looks like a header"),
    ],
)
def test_a_column_that_is_absent_is_never_guessed(write, name, text, columns, message):
    with pytest.raises(InputError, match=message):
        read_examples(write(name, text), Layout("words", *columns.split()))


def test_characters_keep_their_spaces_in_every_format(write, workbook):
    pairs = [("  a  b ", " c"), ("d\xa0", "  "), ("[END]", "")]
    write("a.tgt", "".join(target + "\r\n" for _, target in pairs))
    for path in (
        write("a.tsv", table(pairs, "\t")),
        write("a.csv", table(pairs, ",")),
        write("a.jsonl", json_lines(*[{"source": s, "target": t} for s, t in pairs])),
        write("a.src", "".join(source + "\n" for source, _ in pairs)),
        workbook(pairs),
    ):
        assert pairs_in(path, unit="characters") == pairs


@pytest.mark.parametrize("unit", ["words", "characters"])
@pytest.mark.parametrize("header", ["source, target\n", "source,target\n", ""])
def test_padding_is_not_taken_for_text(write, header, unit):
    path = write("a.csv", header + 'a, b\nc, "d, e"\n')
    assert pairs_in(path, unit=unit) == [("a", "b"), ("c", "d, e")]


@pytest.mark.parametrize(("row", "target"), [('a," b"\n', " b"), ("a,    b\n", "    b")])
def test_a_quoted_space_or_an_indent_is_no_padding(write, row, target):
    path = write("a.csv", "source,target\n" + row * 3)
    assert pairs_in(path, unit="characters") == [("a", target)] * 3


@pytest.mark.parametrize(
    ("feedback", "answer"),
    [(Feedback(), "d"), (Feedback("last"), "b c d"), (Feedback("all", joiner=(";",)), "b c ; d")],
)
def test_feedback_gives_a_trace_its_answer(write, feedback, answer):
    trace = {"source": "a", "Steps": ["b c", "d"]}
    path = write("a.jsonl", json_lines(trace, {**trace, "target": answer}))
    example = Example(("a",), tuple(answer.split()), (("b", "c"), ("d",)))
    assert read_examples(path, Layout(feedback=feedback)) == [example, example]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"steps": ["b", "c"], "target": "b c"}, "the steps give 'c'.*--feedback and --joiner"),
        ({"steps": ["b [END]"]}, "the token .END. is reserved"),
        ({"steps": []}, '"steps" must list one output or more'),
        ({"steps": "b"}, '"steps" must list one output or more'),
        ({"steps": [True]}, "'steps' is not a string"),
        ({"target": "b"}, "traces and pairs are mixed"),
    ],
)
def test_bad_traces_are_refused_by_line(write, keys, message):
    path = write("a.jsonl", json_lines({"source": "a", "steps": ["b"]}, {"source": "a", **keys}))
    with pytest.raises(InputError, match=f"a.jsonl, line 2: {message}"):
        read_examples(path)


def test_an_example_knows_its_line_but_a_run_does_not_keep_it(write, workbook, tmp_path):
    pairs = json_lines({"source": "a", "target": "b"}), json_lines({"source": "c", "target": "d"})
    write("a.tgt", "\nb\n\nd\n")
    for path in (
        write("a.csv", 'source,target\n"a\n",b\nc,d\n'),
        write("a.jsonl", "\n{}\n{}".format(*pairs)),
        write("a.src", "\na\n\nc\n"),
        workbook([HEADER, ("a", "b"), (), ("c", "d")]),
    ):
        examples = read_examples(path)
        assert [example.line for example in examples] == [2, 4]
        assert examples == [Example(("a",), ("b",)), Example(("c",), ("d",))]
    RunFolder(tmp_path).write_tests({"test": examples})
    assert "line" not in (tmp_path / "tests.json").read_text()
