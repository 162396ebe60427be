"""Examples from a user's table, JSON Lines or parallel text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from iterdec.core.errors import InputError, about, counted, quoted
from iterdec.core.notation import Names, Notation, listed
from iterdec.core.steps import (
    Example,
    Feedback,
    FeedbackRule,
    Tokens,
    Unit,
    built_in_rule,
    normalised,
    spell,
    tokenise,
)
from iterdec.files import parquet
from iterdec.files.delimited import split_rows
from iterdec.files.records import (
    Record,
    array_items,
    has_key,
    is_array,
    is_missing,
    json_text,
    json_value,
    parse_record,
)
from iterdec.files.tables import (
    COLUMNS,
    Column,
    Row,
    Wanted,
    find_table,
    is_number,
    note_reading,
    positions,
)
from iterdec.files.text import (
    NOT_TEXT,
    Verbatim,
    bare,
    filled_length,
    is_text,
    line_error,
    read_lines,
    read_verbatim,
)
from iterdec.files.workbooks import read_sheet

if TYPE_CHECKING:  # Answering from an ONNX file starts sooner without pydantic.
    from iterdec.core.settings import Settings

DELIMITED = (".tsv", ".csv")
WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson", ".json")
PARALLEL = (".src", ".tgt")

Placed = tuple[str, int, object]
"""Where a row is, in words and as a line, and the row: a `Record`, or a list of cells."""


@dataclass(frozen=True)
class Layout:
    """How to read a user's file."""

    unit: Unit = "words"
    source_column: Names = "source"
    """A header name or JSON key in any letter case, or a column's number from 1."""
    target_column: str = "target"
    feedback: FeedbackRule = Feedback()  # noqa: RUF009 (frozen)
    """Builds a trace's answer from its steps."""
    feature_column: Names | None = None
    target_unit: Unit | None = None

    @cached_property
    def inputs(self) -> list[Column]:
        sources = [Column("source", name) for name in listed(self.source_column)]
        return sources + [Column("feature", name) for name in listed(self.feature_column)]

    @cached_property
    def columns(self) -> list[Column]:
        return [*self.inputs, Column("target", self.target_column)]

    @cached_property
    def notation(self) -> Notation:
        counts = len(listed(self.source_column)), len(listed(self.feature_column))
        return Notation(self.unit, self.target_unit or self.unit, *counts)

    @property
    def keeps_spaces(self) -> bool:
        return "characters" in (self.unit, self.target_unit)

    def renamed(self, source: Sequence[str], features: Sequence[str], target: str | None) -> Self:
        """For a file whose columns are not named as in training, which has as many of each."""
        for role, new, old in (
            ("source", source, self.notation.source_columns),
            ("feature", features, self.notation.feature_columns),
        ):
            if new and len(new) != old:
                raise InputError(
                    f"the run has {counted(old, f'{role} column')}, not {len(new)}; "
                    f"give --{role}-column once for each"
                )
        return replace(
            self,
            source_column=tuple(source) or self.source_column,
            feature_column=tuple(features) or self.feature_column,
            target_column=target or self.target_column,
        )


def layout_of(settings: "Settings") -> Layout:
    joiner = tokenise(settings.joiner, settings.tokens)
    return Layout(
        settings.tokens,
        settings.source_column,
        settings.target_column,
        built_in_rule(settings.feedback, joiner),
        settings.feature_column,
        settings.target_tokens,
    )


_DEFAULT = Layout()


def read_examples(path: Path, layout: Layout = _DEFAULT) -> list[Example]:
    """The pairs in a table, JSON Lines or `.src` and `.tgt` files, or the traces in JSON Lines."""
    suffix = suffix_of(path)
    if suffix == ".src":
        return read_parallel(path, _partner(path, ".tgt"), layout.notation)
    if suffix == ".tgt":
        return read_parallel(_partner(path, ".src"), path, layout.notation)
    if suffix in WORKBOOKS:
        _, rows = read_sheet(path, layout.columns)
    elif suffix in parquet.SUFFIXES:
        records = enumerate(parquet.records_of(parquet.read_table(path)), start=1)
        placed = ((f"{path}, row {number}", number, record) for number, record in records)
        return _at_least_one(path, row_examples(placed, layout))
    elif (array := read_array(path)) is not None:
        return _at_least_one(path, row_examples(_array_rows(path, "".join(array.lines)), layout))
    else:
        lines = read_lines(path)
        if is_json_lines(path, lines):
            return _at_least_one(path, row_examples(_json_rows(path, lines), layout))
        rows = split_rows(path, lines, layout.columns, layout.keeps_spaces).rows
    return _at_least_one(path, _table_examples(path, rows, layout))


def read_parallel(
    source_path: Path, target_path: Path, notation: Notation = _DEFAULT.notation
) -> list[Example]:
    """The pairs in two files whose lines correspond."""
    return _at_least_one(source_path, _parallel_examples(source_path, target_path, notation))


def read_array(path: Path) -> Verbatim | None:
    """The text of a `.json` file that holds one array, which may all be on one line."""
    if suffix_of(path) != ".json" or not path.is_file():
        return None
    text = read_verbatim(path)
    return text if is_array(next((line for line in text.lines if bare(line).strip()), "")) else None


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, whatever its letter case and compression."""
    return _unzipped(path).suffix.lower()


def is_json_lines(path: Path, lines: Sequence[str]) -> bool:
    if suffix_of(path) in JSON_LINES + DELIMITED:
        return suffix_of(path) in JSON_LINES
    first = next(filter(str.strip, lines), "")
    return re.fullmatch(r'\s*\{\s*"[^\t]*\}\s*', first) is not None


def sibling(path: Path, suffix: str) -> Path:
    """The parallel file with this suffix, in the same letter case and compression."""
    plain = _unzipped(path)
    other = plain.with_suffix(suffix.upper() if plain.suffix.isupper() else suffix)
    return other.with_name(other.name + path.name.removeprefix(plain.name))


def files_written(path: Path) -> list[Path]:
    """The files that writing examples to this path makes."""
    return [sibling(path, one) for one in PARALLEL] if suffix_of(path) in PARALLEL else [path]


def files_read(path: Path) -> list[Path]:
    """The files that reading examples from this path opens."""
    return [_partner(path, one) for one in PARALLEL] if suffix_of(path) in PARALLEL else [path]


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _partner(path: Path, suffix: str) -> Path:
    """The other parallel file, gzipped like this one unless only the other form exists."""
    alike = sibling(path, suffix)
    plain = _unzipped(alike)
    other = plain.with_name(plain.name + ".gz") if alike == plain else plain
    try:
        return other if other.exists() and not alike.exists() else alike
    except OSError:  # Opening it will say why.
        return alike


def _at_least_one(path: Path, examples: Iterable[Example]) -> list[Example]:
    if found := list(examples):
        return found
    raise InputError(f"{path}: no examples; add a source and its target")


def _source(text: str, notation: Notation) -> Tokens:
    if notation.is_blank(text):
        raise InputError("the source is empty; fill it in or remove it")
    return notation.read_source(text)


def _table_examples(path: Path, rows: Sequence[Row], layout: Layout) -> Iterator[Example]:
    table, notation = find_table(path, rows, layout.columns), layout.notation
    for row in table.body:
        if not table.is_header(row):
            try:
                *cells, target = table.select(row)
                source = _source(notation.joined(cells), notation)
                yield Example(source, notation.read_answer(target), line=row.line)
            except InputError as error:
                raise line_error(path, row.line, error) from None
    note_reading(path, table)  # Last, since a file that is refused needs only its error.


def _parallel_examples(
    source_path: Path, target_path: Path, notation: Notation
) -> Iterator[Example]:
    sources, targets = read_lines(source_path), read_lines(target_path)
    source_count, target_count = filled_length(sources), filled_length(targets)
    # Blank lines that end the target file are empty answers for as long as there are sources.
    if not target_count <= source_count <= len(targets):
        longer = source_path if source_count > target_count else target_path
        target_count = target_count if longer == target_path else len(targets)
        raise line_error(
            longer,
            min(source_count, target_count) + 1,
            f"no matching line, since {source_path.name} has {source_count:,} and "
            f"{target_path.name} has {target_count:,}; give each source one target line",
        )
    for number, (source, target) in enumerate(zip(sources, targets, strict=False), start=1):
        if source.strip() or target.strip():
            at_fault = source_path
            try:
                tokens = _source(source, notation)
                at_fault = target_path
                yield Example(tokens, notation.read_answer(target), line=number)
            except InputError as error:
                raise line_error(at_fault, number, error) from None


def _json_rows(path: Path, lines: Sequence[str]) -> Iterator[Placed]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            with about(place := f"{path}, line {number}"):
                record = parse_record(line)
            yield place, number, record


def _array_rows(path: Path, text: str) -> Iterator[Placed]:
    with about(path):
        for number, item in enumerate(array_items(text), start=1):
            yield f"{path}, line {item.line}, item {number}", item.line, item.value


def row_examples(rows: Iterable[Placed], layout: Layout) -> Iterator[Example]:
    kinds = set()
    for place, line, row in rows:
        try:
            record = _as_record(row, layout.columns)
            kinds.add(has_key(record, "steps"))
            if len(kinds) > 1:
                raise InputError('traces and pairs are mixed; give all of them "steps", or none')
            yield record_example(record, layout, line)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None


def row_source(row: object, layout: Layout) -> str:
    """The text of a row's source. A missing value is an empty cell."""
    record, cells = _as_record(row, layout.inputs), []
    for _, name in layout.inputs:
        value = json_value(record, name, layout.inputs)
        if isinstance(value, str) and not is_text(value):
            raise InputError(NOT_TEXT)
        cells.append("" if is_missing(value) else json_text(value, quoted(name)))
    return layout.notation.joined(cells)


def _as_record(row: object, wanted: Wanted) -> Record:
    """A list of cells has the wanted columns in their order, unless they are given by number."""
    if isinstance(row, tuple):
        return row
    names = [name for _, name in wanted]
    places = list(range(len(wanted)))
    if any(map(is_number, names)) and all(is_number(one) or one in COLUMNS for one in names):
        places = positions("a row", None, wanted)
        if isinstance(row, list) and len(row) == len(wanted) <= max(places):
            places = list(range(len(wanted)))  # A source without the target that stood among it.
    elif isinstance(row, list) and len(row) != len(wanted):
        row = None
    if not isinstance(row, list) or max(places) >= len(row):
        roles = ", ".join(role for role, _ in wanted)
        raise InputError(
            f"expected a ({roles}) {'pair' if len(wanted) == 2 else 'row'} or a dictionary"
        )
    return tuple((name, row[place]) for name, place in zip(names, places, strict=True))


def record_example(record: Record, layout: Layout, line: int) -> Example:
    def text(name: str) -> str:
        return json_text(json_value(record, name, layout.columns), quoted(name))

    notation, target = layout.notation, layout.target_column
    source = _source(notation.joined([text(name) for _, name in layout.inputs]), notation)
    unit = notation.answer
    if not has_key(record, "steps"):
        return Example(source, tokenise(text(target), unit), line=line)

    steps = json_value(record, "steps", layout.columns)
    if not isinstance(steps, list) or not steps:
        raise InputError('"steps" must list one output or more, as in ["first", "last"]')
    outputs = tuple([tokenise(json_text(step, "a step"), unit) for step in steps])
    answer = layout.feedback.answer(outputs)
    has_target = has_key(record, target) or target not in COLUMNS
    if has_target and tokenise(text(target), unit) != normalised(answer, unit):
        raise InputError(
            f"the steps give {quoted(spell(answer, unit))}, but {quoted(target)} is "
            f"{quoted(text(target))}; correct one of them, or check --feedback and --joiner"
        )
    return Example(source, answer, outputs, line=line)
