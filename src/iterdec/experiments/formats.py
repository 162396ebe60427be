"""A table as Markdown, LaTeX and CSV, with users' text escaped so that it stays text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from iterdec.core.terminal import printable
from iterdec.files.formulas import escaped

Value = str | float | None

LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*`'"},  # After a row's end, [ and * would be options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "†": r"\dag{}",
}
LONGEST_UNWRAPPED = 40


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Sequence[str]]
    """For people. The first is the header, as in `data`."""
    data: Sequence[Sequence[Value]]
    """For programs, with one number in a field."""
    notes: Sequence[str]


def as_markdown(table: Table) -> str:
    return f"# {_markdown(table.title)}\n\n{markdown_body(table.rows, table.notes)}"


def markdown_body(rows: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    header, *others = ("| " + " | ".join(map(_markdown, row)) + " |" for row in rows)
    lines = [header, "|---" * len(rows[0]) + "|", *others, ""]
    return "\n".join([*lines, *(f"- {_markdown(note)}" for note in notes), ""])


def as_latex(table: Table) -> str:
    """A float that needs no package."""
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in table.rows)
    columns = "".join(
        r"p{0.2\linewidth}" if max(map(len, column)) > LONGEST_UNWRAPPED else "l"
        for column in zip(*table.rows, strict=True)
    )
    lines = [
        r"\begin{table}",
        rf"\caption{{{_latex(table.title)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        *(rf"\par{{\footnotesize {_latex(note)}}}" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def as_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv, row) for row in table.data)
    return text.getvalue()


def _markdown(text: str) -> str:
    # An underscore inside a word means nothing, and is common enough to leave readable.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(LATEX)))


def _csv(value: Value) -> Value:
    return escaped(printable(value)) if isinstance(value, str) else value
