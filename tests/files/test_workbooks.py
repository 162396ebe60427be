"""A workbook gains its answers, and is otherwise copied."""

import re
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Alignment

from iterdec.files.answering import Reply, answer_table
from iterdec.files.pairs import Layout

SHEET = "xl/worksheets/sheet1.xml"
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
PASSED = {
    "rich text": '<c t="inlineStr"><is><r><rPr><b/></rPr><t>a</t></r>'
    '<r><t xml:space="preserve"> </t></r><r><t>b</t></r></is></c>',
    "a formula's result": "<c><f>1+1</f><v>2</v></c>",
    "17 digits": "<c><v>0.30000000000000004</v></c>",
    "a long number": "<c><v>12345678901234567891</v></c>",
    "escapes": '<c t="inlineStr"><is><t>é_x005F_x0041_&#13;</t></is></c>',
    "a reading": '<c t="inlineStr"><is><t>東</t><rPh sb="0" eb="1"><t>ヒガシ</t></rPh></is></c>',
}


def text(value):
    return f'<c t="inlineStr"><is><t>{value}</t></is></c>'


def answered(tmp_path, row, rewrite=str, answer=" <é& "):
    """The output for a sheet of a header and this row, whose cells do not give their places."""
    book = openpyxl.Workbook()
    book.active["A1"].alignment = Alignment(wrap_text=True)  # Style 1.
    book.save(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain:
        parts = {name: plain.read(name) for name in plain.namelist()}
    parts["customXml/item1.xml"] = b"<kept/>"
    parts[SHEET] = rewrite(
        f'<worksheet xmlns="{MAIN}"><dimension ref="A1:B2"/><sheetData>'
        f"<row>{text('source')}{text('other')}</row><row>{text('a')}{row}</row>"
        "</sheetData></worksheet>"
    )
    with zipfile.ZipFile(path := tmp_path / "in.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)

    def reply(sources):
        return [Reply(answer, ("halted", 0.5, None, True)) for _ in sources]

    out = tmp_path / "out.xlsx"
    assert answer_table(path, out, Layout(), reply, details=True) == []
    return out


@pytest.mark.parametrize("kind", PASSED)
def test_other_cells_and_parts_are_copied(tmp_path, kind):
    with zipfile.ZipFile(answered(tmp_path, PASSED[kind])) as archive:
        assert PASSED[kind] in archive.read(SHEET).decode()
        assert archive.read("customXml/item1.xml") == b"<kept/>"


def prefixed(sheet):
    return re.sub("<(/?)", r"<\1x:", sheet).replace("xmlns=", "xmlns:x=")


def indented(sheet):
    return sheet.replace("><", ">\n <!-- <c> --><")


@pytest.mark.parametrize("rewrite", [str, prefixed, indented])
def test_answers_go_among_cells_that_have_only_a_style(tmp_path, rewrite):
    row = '<c r="C2" s="1"/><c r="E2" s="1"></c><c r="J2" s="1"/>'
    book = openpyxl.load_workbook(out := answered(tmp_path, row, rewrite), read_only=True)
    header, cells = book.active.rows
    assert [one.value for one in header[1:4]] == ["other", "answer", "status"]
    assert [one.value for one in cells[:7]] == ["a", None, " <é& ", "halted", 0.5, None, True]
    assert [(one.number_format, one.alignment.wrap_text) for one in cells[2:5]] == [
        ("@", True),
        ("@", None),
        ("General", True),
    ]
    book.close()
    with zipfile.ZipFile(out) as archive:
        assert re.findall(r'r="(\w)2"', archive.read(SHEET).decode()) == list("CDEGJ")
