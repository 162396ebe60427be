"""The words of a CoNLL-U treebank, as a table whose columns have the format's names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from iterdec.core.errors import InputError, counted, quoted
from iterdec.core.notes import note
from iterdec.files.tables import Row, Table, Wanted, is_number, label, positions

SUFFIX = ".conllu"
FIELDS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
UNSPECIFIED = "_"

_NO_WORD = re.compile(r"#|[0-9]+[-.][0-9]+\t|\s*$")
"""A comment, a range of words that are written as one, an empty node, or a sentence's end."""


def table(path: Path, lines: Sequence[str], wanted: Wanted) -> Table:
    for role, name in wanted:
        if label(name) not in FIELDS and not is_number(name):
            raise InputError(
                f"{path}: CoNLL-U has no column {quoted(name)}; "
                f"pass --{role}-column with one of {', '.join(FIELDS)}"
            )
    header, width = Row(0, FIELDS), len(FIELDS)
    columns = positions(path, header, wanted)
    if max(columns) >= width:
        raise InputError(f"{path}: CoNLL-U has {width} columns, not {max(columns) + 1}")
    words = [
        _word(number, line) for number, line in enumerate(lines, 1) if not _NO_WORD.match(line)
    ]
    return Table(header, words, columns, width, width, roles=[role for role, _ in wanted])


def annotated(path: Path, words: Table) -> Table:
    """Without the words whose lemma is wanted but not given."""
    form, lemma = FIELDS.index("form"), FIELDS.index("lemma")
    if lemma not in words.columns:
        return words
    kept = [
        row for row in words.body if row.broken or not _lacks(row.cells[lemma], row.cells[form])
    ]
    if missing := len(words.body) - len(kept):
        note(f"{path}: left out {counted(missing, 'word')} with no lemma")
    return replace(words, body=kept)


def _lacks(lemma: str, form: str) -> bool:
    return lemma == UNSPECIFIED != form  # An underscore in the text is its own lemma.


def _word(number: int, line: str) -> Row:
    cells = [cell.strip() for cell in line.split("\t")]
    if len(cells) >= len(FIELDS) and is_number(cells[0]):
        return Row(number, cells)
    form = f"a word's number and {len(FIELDS) - 1} more columns, with tabs between them"
    return Row(number, cells, broken=f"not CoNLL-U; expected {form}, or # before a comment")
