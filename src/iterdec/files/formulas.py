"""Answers in a CSV sheet that a spreadsheet would run, and the `'` that keeps them text.

An answer that already has such a `'` gains another, so taking one off gives every answer back.
"""

import re
from pathlib import Path

from iterdec.core.errors import counted
from iterdec.core.notes import note
from iterdec.files.tables import Table, label

_FORMULA = re.compile(r"'*\s*[-=+@]")
_NUMBER = re.compile(r"'*\s*[-+]([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_ANSWERS = re.compile(r"answer|model_answer(_[0-9]+)?")


def escaped(answer: str) -> str:
    return "'" + answer if _needs_mark(answer) else answer


def unescape(path: Path, table: Table) -> None:
    """Take the `'` off the answers that `predict` wrote. Any other cell is the user's own."""
    names = list(map(label, table.header.cells)) if table.header else []
    ours = [column for column, name in enumerate(names) if _ANSWERS.fullmatch(name)]
    is_renamed = not ours and {"status", "confidence", "reliability"} <= set(names)
    kept = 0
    for role, column in zip(table.roles, table.columns, strict=True):
        for row in table.body:
            if not (row.filled(column) and _has_mark(cell := row.cells[column])):
                continue
            is_copy = any(row.filled(other) and row.cells[other] == cell for other in ours)
            if column in ours or (role == "target" and (is_renamed or is_copy)):
                row.cells[column] = cell[1:]
            else:
                kept += role == "target"
    if kept:
        note(
            f"{path}: the ' before =, +, - or @ in {counted(kept, 'target')} is read as text; if "
            "predict put it there, name that column answer, and pass --target-column answer"
        )


def _has_mark(cell: str) -> bool:
    return cell.startswith("'") and _needs_mark(cell)


def _needs_mark(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)
