"""Cells added to a workbook's sheet, in a copy that keeps all other cells byte for byte.

Loading and saving with openpyxl would drop the results of formulas, shapes and a number's last
digits, and alter some texts.
"""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import BinaryIO
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from iterdec.files.workbooks import check_sheet_text, reading_workbook

STYLES = "xl/styles.xml"
TEXT_FORMAT = "49"
"""The built-in number format `@`, under which Excel keeps a correction as it is typed."""

_Edit = tuple[int, int, bytes]
"""The start and end of some bytes, and what replaces them."""


@dataclass(slots=True)
class _Element:
    """An XML element, and where it starts, its content starts and ends, and it ends."""

    tag: str
    attributes: dict[str, str]
    places: list[int] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)
    has_text: bool = False

    def find(self, *names: str) -> list["_Element"]:
        """The elements at this path below it, whatever their prefix."""
        found = [one for one in self.children if one.tag.rpartition(":")[2] == names[0]]
        return [inner for one in found for inner in one.find(*names[1:])] if names[1:] else found

    def replaced(self, content: bytes, **attributes: str) -> _Edit:
        new = _xml(self.tag, self.attributes | attributes, content)
        return self.places[0], self.places[-1], new


class EditedSheet:
    def __init__(self, path: Path, title: str) -> None:
        with reading_workbook(path) as file:
            reader = ExcelReader(file, read_only=True, keep_links=False)
            reader.read_manifest()
            reader.read_workbook()
            sheets = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            self._name, self._book = sheets[title], reader.parser.workbook_part_name
            self._parts = {name: reader.archive.read(name) for name in reader.archive.namelist()}
            self._root = _parse(self._parts[self._name])
            self._calculation = _parse(self._parts[self._book]).find("calcPr")
            styles = _parse(self._parts.get(STYLES, b"<none/>")).find("cellXfs")
            self._styles = styles[0] if styles and styles[0].children else None
            self._rows = dict(_numbered(self._root.find("sheetData", "row")))
            self._cells = {at: dict(_numbered(row.find("c"))) for at, row in self._rows.items()}
        self._text_styles: dict[int, int] = {}
        self._added = defaultdict[int, dict[int, bytes]](dict)

    def used_width(self, top: int) -> int:
        """The last column with a value, a formula or a merged range, from row `top` down."""
        filled = [
            column
            for row, cells in self._cells.items()
            for column, cell in cells.items()
            if row >= top and (cell.find("f") or cell.has_text)
        ]
        merged = (_corners(one) for one in self._root.find("mergeCells", "mergeCell"))
        return max(filled + [right for _, _, right, bottom in merged if bottom >= top])

    def put(self, row: int, column: int, value: str | float | bool, like: int) -> None:
        """Fill an empty cell of a row that has others, in the style of the column `like`."""
        model = self._cells[row].get(like)
        style = int(model.attributes.get("s", 0)) if model else 0
        prefix = self._rows[row].tag.removesuffix("row")
        if isinstance(value, str):
            check_sheet_text(value)
            kind, style = "inlineStr", self._as_text(style)
            text = _xml(f"{prefix}t", {"xml:space": "preserve"}, _ascii(escape(value)))
            content = _xml(f"{prefix}is", {}, text) if value else b""
        else:
            kind = "b" if isinstance(value, bool) else "n"
            content = _xml(f"{prefix}v", {}, _ascii(str(value + 0)))
        attributes = {"r": f"{get_column_letter(column)}{row}", "s": str(style)}
        self._added[row][column] = _xml(
            f"{prefix}c", attributes | ({"t": kind} if content else {}), content
        )

    def save(self, file: BinaryIO) -> None:
        # A formula may refer to the new cells, so its saved result is worked out again in Excel.
        edits: dict[str, Iterable[_Edit]] = {
            self._name: self._sheet_edits(),
            STYLES: self._style_edits(),
            self._book: [one.replaced(b"", fullCalcOnLoad="1") for one in self._calculation],
        }
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in self._parts.items():
                archive.writestr(name, _edited(content, edits.get(name, ())))

    def _as_text(self, style: int) -> int:
        if self._styles is None or style >= (count := len(self._styles.children)):
            return style
        return self._text_styles.setdefault(style, count + len(self._text_styles))

    def _style_edits(self) -> Iterator[_Edit]:
        if self._styles:
            source, old = self._parts[STYLES], self._styles.children
            new = [
                old[style].replaced(
                    _content(source, old[style]), numFmtId=TEXT_FORMAT, applyNumberFormat="1"
                )[2]
                for style in self._text_styles
            ]
            content = _content(source, self._styles) + b"".join(new)
            yield self._styles.replaced(content, count=str(len(old) + len(new)))

    def _sheet_edits(self) -> Iterator[_Edit]:
        width = max(chain(*self._cells.values(), *self._added.values()))
        for size in self._root.find("dimension"):  # Some readers stop where this says.
            yield size.replaced(b"", ref=f"A1:{get_column_letter(width)}{max(self._rows)}")
        for row, added in sorted(self._added.items()):
            cells = self._cells[row]
            for column, new in sorted(added.items()):
                # Cells stand in the order of their columns, and an empty one may be there already.
                before = cells[max(one for one in cells if one <= column)]
                yield before.places[0 if column in cells else -1], before.places[-1], new


def _parse(source: bytes) -> _Element:
    if b"\0" in source:
        raise ValueError("UTF-16, to which ASCII cannot be added")
    parser, path = expat.ParserCreate(), [_Element("", {})]
    waiting: list[_Element] = []

    def arrive(*elements: _Element) -> None:
        # expat tells where a tag starts. It ends where the next thing does.
        for element in (*waiting, *elements):
            element.places.append(parser.CurrentByteIndex)
        waiting[:] = elements

    def start(tag: str, attributes: dict[str, str]) -> None:
        arrive(element := _Element(tag, attributes))
        path[-1].children.append(element)
        path.append(element)

    def end(_: str) -> None:
        arrive(element := path.pop())
        path[-1].has_text |= element.has_text

    def text(data: str) -> None:
        arrive()
        path[-1].has_text |= bool(data.strip()) or path[-1].tag.rpartition(":")[2] == "t"

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.DefaultHandlerExpand = text, lambda _: arrive()
    parser.Parse(source, True)
    return path[0].children[0]


def _numbered(elements: Iterable[_Element]) -> Iterator[tuple[int, _Element]]:
    """Rows or cells. One that does not give its place follows the one before."""
    number = 0
    for element in elements:
        place = element.attributes.get("r", str(number + 1))
        number = coordinate_to_tuple(place)[1] if place[0].isalpha() else int(float(place))
        yield number, element


def _corners(merged: _Element) -> list[int]:
    return [one or 0 for one in range_boundaries(merged.attributes["ref"])]


def _content(source: bytes, element: _Element) -> bytes:
    return source[element.places[1] : element.places[2]]


def _xml(tag: str, attributes: dict[str, str], content: bytes) -> bytes:
    listed = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
    return _ascii(f"<{tag}{listed}>") + content + _ascii(f"</{tag}>")


def _ascii(text: str) -> bytes:
    return text.encode("ascii", "xmlcharrefreplace")


def _edited(source: bytes, edits: Iterable[_Edit]) -> bytes:
    pieces, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[done:start], new]
        done = end
    return b"".join([*pieces, source[done:]])
