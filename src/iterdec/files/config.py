"""Settings from a TOML file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from iterdec.core.errors import InputError, describe, quoted, unknown_name
from iterdec.core.settings import Settings
from iterdec.files.text import read_lines


def read_config(path: Path) -> dict[str, object]:
    """The settings in a TOML file. Keys may be spelt like flags, with hyphens."""
    text = "\n".join(read_lines(path))
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    values: dict[str, object] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise InputError(
                f"{path}: settings go at the top level; remove the table {quoted(key)}"
            )
        if name in values:
            raise InputError(f"{path}: {quoted(name)} is set twice; remove one")
        if name == "preset":
            raise InputError(f"{path}: a preset is no setting; pass it with --preset")
        if name not in Settings.model_fields:
            raise InputError(f"{path}: {unknown_name('setting', key, Settings.model_fields)}")
        values[name] = from_toml(name, value)
    try:
        Settings.model_validate(values)
    except ValidationError as error:
        if error.errors()[0]["loc"]:  # Settings that clash may yet be mended by flags.
            raise InputError(f"{path}: {describe(error)}") from None
    return values


def from_toml(name: str, value: object) -> object:
    """A column may be given by its number, without quotes."""
    return str(value) if name.endswith("_column") and type(value) is int else value
