"""Examples from a user's table, JSON Lines or parallel text.

Each format gives rows of raw text with their line numbers; tokens are made last.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from iterdec.data.tables import Row, delimited_rows, label, select_columns, xlsx_rows
from iterdec.data.text import line_error, read_lines
from iterdec.errors import InputError
from iterdec.steps import Example, Tokens, tokenise

COLUMNS = ("source", "target")


def read_examples(path: Path) -> list[Example]:
    """The pairs in a TSV, CSV, xlsx or JSON Lines file, or in `.src` and `.tgt` files."""
    suffix = _unzipped(path).suffix.lower()
    if suffix == ".src":
        return read_parallel(path, _partner(path, ".tgt"))
    if suffix == ".tgt":
        return read_parallel(_partner(path, ".src"), path)
    return _examples(_rows(path, suffix), path, path)


def read_parallel(source_path: Path, target_path: Path) -> list[Example]:
    """The pairs in two files whose lines correspond."""
    return _examples(_parallel_rows(source_path, target_path), source_path, target_path)


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _partner(path: Path, suffix: str) -> Path:
    """The other parallel file, gzipped like this one unless only the other form exists."""
    plain = _unzipped(path)
    partner = plain.with_suffix(suffix.upper() if plain.suffix.isupper() else suffix)
    zipped = partner.with_name(partner.name + ".gz")
    alike, other = (partner, zipped) if path == plain else (zipped, partner)
    try:
        return other if other.exists() and not alike.exists() else alike
    except OSError:  # Opening it will say why.
        return alike


def _rows(path: Path, suffix: str) -> Iterator[Row]:
    if suffix in (".xlsx", ".xlsm"):
        return select_columns(path, xlsx_rows(path, COLUMNS), COLUMNS)
    lines = read_lines(path)
    first = next(filter(str.strip, lines), "")
    if suffix in (".jsonl", ".ndjson", ".json") or (
        suffix not in (".tsv", ".csv") and re.fullmatch(r'\s*\{\s*"[^\t]*\}\s*', first)
    ):
        return _json_rows(path, lines)
    return select_columns(path, delimited_rows(path, lines, COLUMNS), COLUMNS)


def _parallel_rows(source_path: Path, target_path: Path) -> Iterator[Row]:
    sources, targets = read_lines(source_path), read_lines(target_path)
    source_count, target_count = _filled_length(sources), _filled_length(targets)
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
            yield Row(number, [source, target])


def _filled_length(lines: Sequence[str]) -> int:
    return max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)


def _json_rows(path: Path, lines: Sequence[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                yield Row(number, _json_cells(line))
            except InputError as error:
                raise line_error(path, number, error) from None


def _json_cells(line: str) -> list[str]:
    remedy = 'write each line as {"source": "...", "target": "..."}'
    try:
        # Numbers stay as typed, and objects become tuples so that a repeated key shows.
        record = json.loads(line, parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        raise InputError(f"not valid JSON; {remedy}") from None
    if not isinstance(record, tuple):
        raise InputError(f"not a JSON object; {remedy}")
    cells = []
    for name in COLUMNS:
        values = [value for key, value in record if label(key) == name]
        if len(values) != 1:
            raise InputError(f'"{name}" is {"repeated" if values else "missing"}; {remedy}')
        if not isinstance(values[0], str):
            raise InputError(f'"{name}" is not a string; {remedy}')
        if re.search("[\ud800-\udfff]", values[0]):
            raise InputError(f'"{name}" holds half of a \\u surrogate pair; remove or complete it')
        cells.append(values[0])
    return cells


def _examples(rows: Iterable[Row], source_path: Path, target_path: Path) -> list[Example]:
    examples = []
    for row in rows:
        source, target = row.cells
        if not source.strip():
            raise line_error(source_path, row.line, "the source is empty; fill it in or remove it")
        examples.append(
            Example(_tokens(source, source_path, row.line), _tokens(target, target_path, row.line))
        )
    if not examples:
        raise InputError(f"{source_path}: no examples; add a source and its target")
    return examples


def _tokens(text: str, path: Path, line: int) -> Tokens:
    try:
        return tokenise(text)
    except InputError as error:
        raise line_error(path, line, error) from None
