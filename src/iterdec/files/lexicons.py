"""Pronouncing dictionaries, as CMU Sphinx and the Montreal Forced Aligner write them."""

import re
from collections.abc import Sequence
from pathlib import Path

from iterdec.core.errors import InputError, quoted
from iterdec.files.tables import COLUMNS, Column, Row, Table, Wanted, is_number, label, positions

SUFFIX = ".dict"

# Words may start with these marks too, as `#HASH-MARK` and `;SEMI-COLON` do.
_COMMENT = re.compile(r"^\s*(;;|##|# |#$).*|\s#(\s.*|[^\W\d].*|$)")
_VARIANT = re.compile(r"(?<=.)\([0-9]+\)$")
# A whole number needs a column of its own, since X-SAMPA has digits for phones.
_PROBABILITIES = re.compile(r"(([0-9]*[.,][0-9]+(e-?[0-9]+)?|[0-9]e-[0-9]+)\s+|[0-9]+ *\t\s*){0,4}")


def table(path: Path, lines: Sequence[str], wanted: Wanted) -> Table:
    """Column 1 is the word, and any later one its phones, however many probabilities come first."""
    for role, name in wanted:
        if label(name) not in COLUMNS and not is_number(name):
            raise InputError(
                f"{path}: a dictionary has no column {quoted(name)}; "
                f"pass --{role}-column with 1 for its words or 2 for their phones"
            )
    header = Row(0, list(COLUMNS))
    named = [Column(role, "2" if is_number(one) and int(one) > 2 else one) for role, one in wanted]
    columns = positions(path, header, named)
    texts = (_COMMENT.sub("", line).strip() for line in lines)
    entries = [_entry(number, text) for number, text in enumerate(texts, 1) if text]
    return Table(header, entries, columns, 2, 2, roles=[role for role, _ in wanted])


def _entry(number: int, text: str) -> Row:
    word, *rest = text.split("\t" if "\t" in text else None, 1)
    phones = " ".join(_PROBABILITIES.sub("", "".join(rest).strip(), count=1).split())
    fault = f"{quoted(word)} has no phones; put them after it, with spaces between them"
    return Row(number, [_VARIANT.sub("", word.strip()), phones], {} if phones else {1: fault})
