"""Examples from a user's table, JSON Lines or parallel text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from iterdec.core.errors import InputError, quoted
from iterdec.core.notation import Notation
from iterdec.core.settings import Columns, Settings, listed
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
from iterdec.files.delimited import split_rows
from iterdec.files.tables import (
    COLUMNS,
    Column,
    Row,
    Wanted,
    absent,
    find_table,
    label,
    note_reading,
)
from iterdec.files.text import filled_length, line_error, read_lines
from iterdec.files.workbooks import read_sheet

DELIMITED = (".tsv", ".csv")
WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson", ".json")
PARALLEL = (".src", ".tgt")

Record = tuple[tuple[str, object], ...]
"""A JSON object's keys and values, in which a repeated key shows."""


@dataclass(frozen=True)
class Layout:
    """How to read a user's file."""

    unit: Unit = "words"
    source_column: Columns = "source"
    """A header name or JSON key in any letter case, or a column's number from 1."""
    target_column: str = "target"
    feedback: FeedbackRule = Feedback()  # noqa: RUF009 (frozen)
    """Builds a trace's answer from its steps."""
    feature_column: Columns | None = None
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
                    f"the run has {old} {role} column{'s' * (old != 1)}, not {len(new)}; "
                    f"give --{role}-column once for each"
                )
        return replace(
            self,
            source_column=tuple(source) or self.source_column,
            feature_column=tuple(features) or self.feature_column,
            target_column=target or self.target_column,
        )


def layout_of(settings: Settings) -> Layout:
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
    else:
        lines = read_lines(path)
        if is_json_lines(path, lines):
            return _at_least_one(path, _json_examples(path, lines, layout))
        rows = split_rows(path, lines, layout.columns, layout.keeps_spaces).rows
    return _at_least_one(path, _table_examples(path, rows, layout))


def read_parallel(
    source_path: Path, target_path: Path, notation: Notation = _DEFAULT.notation
) -> list[Example]:
    """The pairs in two files whose lines correspond."""
    return _at_least_one(source_path, _parallel_examples(source_path, target_path, notation))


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


def _json_examples(path: Path, lines: Sequence[str], layout: Layout) -> Iterator[Example]:
    kinds = set()
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                record = parse_record(line)
                kinds.add(has_key(record, "steps"))
                if len(kinds) > 1:
                    raise InputError('traces and pairs are mixed; give every line "steps", or none')
                yield record_example(record, layout, number)
            except InputError as error:
                raise line_error(path, number, error) from None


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


def parse_record(line: str) -> Record:
    remedy = 'write each line as {"source": "...", "target": "..."}'
    try:
        # Numbers stay as typed.
        record = json.loads(line, parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        raise InputError(f"not valid JSON; {remedy}") from None
    if not isinstance(record, tuple):
        raise InputError(f"not a JSON object; {remedy}")
    return record


def json_value(record: Record, name: str, wanted: Wanted) -> object:
    values = [value for key, value in record if label(key) == label(name)]
    if not values:
        raise absent(name, wanted, [key for key, _ in record])
    if len(values) > 1:
        raise InputError(f"{quoted(name)} is repeated; keep one")
    return values[0]


def json_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} is not a string; write it as text in double quotes")
    if re.search("[\ud800-\udfff]", value):
        raise InputError(f"{what} holds half of a \\u surrogate pair; remove or complete it")
    return value


def has_key(record: Record, name: str) -> bool:
    return any(label(key) == label(name) for key, _ in record)
