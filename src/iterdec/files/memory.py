"""Examples that a program holds as a list."""

from collections.abc import Mapping, Sequence

from iterdec.core.errors import InputError
from iterdec.core.steps import Example
from iterdec.files.pairs import Layout, record_example
from iterdec.files.text import is_text

NAME = "examples in Python"

Rows = Sequence[Sequence[str] | Mapping[str, object]]


def listed_examples(rows: Rows, layout: Layout) -> list[Example]:
    """Each row is a source and its target, or a dictionary like a line of JSON Lines."""
    examples: list[Example] = []
    for index, row in enumerate(rows):
        try:
            examples.append(_example(row, layout))
            if bool(examples[-1].outputs) != bool(examples[0].outputs):
                raise InputError('traces and pairs are mixed; give every row "steps", or none')
        except InputError as error:
            raise InputError(f"row {index}: {error}") from None
    if not examples:
        raise InputError("no examples; add a source and its target")
    return examples


def _example(row: object, layout: Layout) -> Example:
    if isinstance(row, list | tuple) and len(row) == len(layout.columns):
        row = dict(zip((name for _, name in layout.columns), row, strict=True))
    if not isinstance(row, Mapping):
        roles = ", ".join(role for role, _ in layout.columns)
        raise InputError(f"expected a ({roles}) tuple or a dictionary")
    example = record_example(tuple((str(key), value) for key, value in row.items()), layout, 0)
    if not is_text("".join(example.source + example.answer)):
        raise InputError("holds a NUL character, which is not text; remove it")
    return example
