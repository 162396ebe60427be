"""Rows whose cells have names: JSON objects, dictionaries, and those of data frames."""

import json
import re
from collections.abc import Iterator
from numbers import Integral

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import Unit, composed
from iterdec.files.tables import Column, Wanted, absent, is_number, label

Record = tuple[tuple[str, object], ...]
"""A row's keys and values, in which a repeated key shows."""


class Unordered(tuple[tuple[str, object], ...]):
    """The record of a JSON object or a dictionary, whose keys may come in any order."""


# Numbers stay as typed.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=Unordered)
_SPACE = re.compile(r"[ \t\r\n]*")


def parse_record(line: str) -> Record:
    remedy = 'write each line as {"source": "...", "target": "..."}'
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError):
        raise InputError(f"not valid JSON; {remedy}") from None
    if not isinstance(record, tuple):
        raise InputError(f"not a JSON object; {remedy}")
    return record


def is_array(text: str) -> bool:
    return re.match(r"[\ufeff\s]*\[", text) is not None


def array_items(text: str) -> Iterator[tuple[object, int, int]]:
    """Each element of the JSON array that is all of this text, its line, and where it ends."""

    def after_space(at: int) -> int:
        return _SPACE.match(text, at).end()  # type: ignore[union-attr]

    at, line, counted = after_space(text.index("[") + 1), 1, 0
    try:
        while not text.startswith("]", at):
            if counted:
                if not text.startswith(",", at):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
                at = after_space(at + 1)
            line, counted = line + text.count("\n", counted, at), at
            value, end = _DECODER.raw_decode(text, at)
            yield value, line, end
            at = after_space(end)
        if after_space(at + 1) < len(text):
            raise json.JSONDecodeError("Expecting nothing more", text, after_space(at + 1))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"not one valid JSON array ({error}); correct it") from None


def json_value(record: Record, name: str, wanted: Wanted) -> object:
    values = _values(record, label(name))
    if not values and is_number(name) and isinstance(record, Unordered):
        role = next(column.role for column in wanted if column.name == name)
        raise InputError(
            f"keys have no order, so there is no column {name}; name the key with "
            f"--{role}-column, or give each row as a list"
        )
    if not values and is_number(name) and 0 < int(name) <= len(record):
        return record[int(name) - 1][1]
    if not values:
        raise absent(name, wanted, _names(record))
    if len(values) > 1:
        raise InputError(f"{quoted(name)} is repeated; keep one")
    return values[0]


def _values(record: Record, name: str) -> list[object]:
    """Those of a key or, failing that, of the path that its dots mark."""
    if found := [value for key, value in record if label(key) == name]:
        return found
    for key, value in record:
        if (rest := name.removeprefix(f"{label(key)}.")) != name:
            found += _values(value, rest) if isinstance(value, tuple) else [None] * (value is None)
    return found


def _names(record: Record, depth: int = 3) -> Iterator[str]:
    for key, value in record:
        if isinstance(value, tuple) and value and depth:
            yield from (f"{key}.{name}" for name in _names(value, depth - 1))
        else:
            yield key


def cell_text(value: object, column: Column, unit: Unit) -> str:
    """A list holds the tags of a feature column, and the tokens of any other."""
    what = quoted(column.name)
    if isinstance(value, tuple) and value:
        example = quoted(f"{column.name}.{next(_names(value))}")
        raise InputError(f"{what} holds keys, not text; name one of them, as in {example}")
    if not isinstance(value, list):
        return json_text(value, what)
    items = [json_text(item, f"an item of {what}") for item in value]
    if column.role == "feature":
        return ";".join(items)
    for item in items:
        if unit == "words" and item.split() != [item]:
            raise InputError(
                f"{what} lists {quoted(item)}, but a word is not empty and has no white space; "
                "replace it or, for lists of characters, pass --tokens characters"
            )
        if unit == "characters" and len(composed(item)) != 1:
            raise InputError(
                f"{what} lists {quoted(item)}, but is read by characters; give it as one string"
            )
    return (" " if unit == "words" else "").join(items)


def json_text(value: object, what: str) -> str:
    """A whole number has one spelling. A fraction or a date may have lost that of its file."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    if is_missing(value):
        raise InputError(f"{what} is not a string but missing; give it text, even an empty one")
    if not isinstance(value, str):
        raise InputError(f"{what} is not a string; give it as text")
    if re.search("[\ud800-\udfff]", value):
        raise InputError(f"{what} holds half of a \\u surrogate pair; remove or complete it")
    return str(value)


def is_missing(value: object) -> bool:
    """None, or what pandas has in its place."""
    return not isinstance(value, str | list | tuple) and str(value) in ("None", "nan", "<NA>")


def has_key(record: Record, name: str) -> bool:
    return bool(_values(record, label(name)))
