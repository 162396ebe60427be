"""Examples from a user's table, JSON Lines or parallel text."""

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
from iterdec.files.records import Record, cell_text, has_key, is_missing, json_value
from iterdec.files.sheets import PARALLEL, Cells, Placed, Sheet, open_sheet, suffix_of, unzipped
from iterdec.files.spacing import Spacing
from iterdec.files.tables import COLUMNS, Column, Wanted, is_number, positions
from iterdec.files.text import (
    NOT_TEXT,
    filled_length,
    is_text,
    line_error,
    read_lines,
    reading_pipes_once,
)

if TYPE_CHECKING:  # Answering from an ONNX file starts sooner without pydantic.
    from iterdec.core.settings import Settings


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
    nested_tags: bool = True
    decompose: bool = False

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
        nested = self.nested_tags and counts[1] > 0
        return Notation(self.unit, self.target_unit or self.unit, *counts, nested, self.decompose)

    def open(self, path: Path, wanted: Wanted, added: Sequence[str] = ()) -> Sheet:
        keep_spaces = "characters" in (self.unit, self.target_unit)
        return open_sheet(path, self.columns, wanted, keep_spaces, added)

    def text(self, value: object, column: Column) -> str:
        """The text of a record's value in this column."""
        unit = self.notation.answer if column.role == "target" else self.unit
        return cell_text(value, column, unit)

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
        settings.nested_tags,
        settings.decompose,
    )


_DEFAULT = Layout()


@reading_pipes_once()
def read_examples(
    path: Path, layout: Layout = _DEFAULT, spacing: Spacing | None = None
) -> list[Example]:
    """The pairs in a table, JSON Lines or `.src` and `.tgt` files, or the traces in JSON Lines."""
    spacing = spacing or Spacing()
    if suffix_of(path) in PARALLEL:
        sources, targets = files_read(path)
        return _at_least_one(path, _parallel_examples(sources, targets, layout.notation, spacing))
    sheet = layout.open(path, layout.columns)
    if sheet.lists_targets and layout.notation.answer == "words":
        spacing.listed.add("target")
    return _at_least_one(path, row_examples(sheet.rows, layout, spacing))


def read_parallel(source_path: Path, target_path: Path) -> list[Example]:
    """The pairs in two files whose lines correspond."""
    examples = _parallel_examples(source_path, target_path, _DEFAULT.notation, Spacing())
    return _at_least_one(source_path, examples)


def sibling(path: Path, suffix: str) -> Path:
    """The parallel file with this suffix, in the same letter case and compression."""
    plain = unzipped(path)
    other = plain.with_suffix(suffix.upper() if plain.suffix.isupper() else suffix)
    return other.with_name(other.name + path.name.removeprefix(plain.name))


def files_written(path: Path) -> list[Path]:
    """The files that writing examples to this path makes."""
    return [sibling(path, one) for one in PARALLEL] if suffix_of(path) in PARALLEL else [path]


def files_read(path: Path) -> list[Path]:
    """The files that reading examples from this path opens."""
    if (suffix := suffix_of(path)) not in PARALLEL:
        return [path]
    return [path if one == suffix else _partner(path, one) for one in PARALLEL]


def _partner(path: Path, suffix: str) -> Path:
    """The other parallel file, gzipped like this one unless only the other form exists."""
    alike = sibling(path, suffix)
    plain = unzipped(alike)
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


def _parallel_examples(
    source_path: Path, target_path: Path, notation: Notation, spacing: Spacing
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
            with about(f"{source_path}, line {number}"):
                tokens = _source(source, notation)
            with about(f"{target_path}, line {number}"):
                answer = notation.read_answer(target)
            spacing.count(target)
            yield Example(tokens, answer, line=number)


def row_examples(rows: Iterable[Placed], layout: Layout, spacing: Spacing) -> Iterator[Example]:
    kinds, notation = set(), layout.notation
    for place, line, row, _ in rows:
        with about(place):
            if isinstance(row, InputError):
                raise row
            if isinstance(row, Cells):
                *cells, target = row
                source = _source(notation.joined(cells), notation)
                spacing.count(target)
                yield Example(source, notation.read_answer(target), line=line)
                continue
            record = _as_record(row, layout.columns)
            kinds.add(has_key(record, "steps"))
            if len(kinds) > 1:
                raise InputError('traces and pairs are mixed; give all of them "steps", or none')
            yield _record_example(record, layout, line, spacing)


def row_source(row: object, layout: Layout) -> str:
    """The text of a row's source. A missing value is an empty cell."""
    if isinstance(row, Cells):
        if not is_text(text := layout.notation.joined(row)):
            raise InputError(NOT_TEXT)
        return text
    has_target = isinstance(row, list) and len(row) == len(layout.columns)
    by_number = any(is_number(name) for _, name in layout.inputs)
    record = _as_record(row, layout.columns if has_target and not by_number else layout.inputs)
    cells = []
    for column in layout.inputs:
        value = json_value(record, column.name, layout.inputs)
        if isinstance(value, str) and not is_text(value):
            raise InputError(NOT_TEXT)
        cells.append("" if is_missing(value) else layout.text(value, column))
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


def _record_example(record: Record, layout: Layout, line: int, spacing: Spacing) -> Example:
    def text(column: Column, value: object) -> str:
        spelt = layout.text(value, column)
        if isinstance(value, list):
            spacing.listed.add(column.role)
        elif column.role == "target":
            spacing.count(spelt)
        return spelt

    def cell(column: Column) -> str:
        return text(column, json_value(record, column.name, layout.columns))

    notation, target = layout.notation, layout.columns[-1]
    source = _source(notation.joined([*map(cell, layout.inputs)]), notation)
    unit = notation.answer
    if not has_key(record, "steps"):
        return Example(source, notation.read_answer(cell(target)), line=line)

    steps = json_value(record, "steps", layout.columns)
    if not isinstance(steps, list) or not steps:
        raise InputError('"steps" must list one output or more, as in ["first", "last"]')
    outputs = tuple([tokenise(text(Column("target", "steps"), step), unit) for step in steps])
    answer = layout.feedback.answer(outputs)
    has_target = has_key(record, target.name) or target.name not in COLUMNS
    if has_target and tokenise(given := cell(target), unit) != normalised(answer, unit):
        raise InputError(
            f"the steps give {quoted(spell(answer, unit))}, but {quoted(target.name)} is "
            f"{quoted(given)}; correct one of them, or check --feedback and --joiner"
        )
    return Example(source, answer, outputs, line=line)
