"""Settings from TOML: a file for `train`, or a table in a grid."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from iterdec.core.errors import InputError, about, describe, quoted, unknown_name
from iterdec.core.settings import Overrides, Settings, as_columns
from iterdec.files.text import read_lines

NO_PRESET = {"preset": "a preset is no setting; pass it with --preset"}


def read_config(path: Path) -> dict[str, object]:
    table = read_toml(path)
    with about(path):
        return check_settings(table, refused=NO_PRESET)


def read_toml(path: Path) -> dict[str, Any]:
    text = "\n".join(read_lines(path))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def check_settings(
    table: Overrides, refused: Mapping[str, str], also: Collection[str] = ()
) -> dict[str, object]:
    """A table's values by name. Keys may be spelt like flags, with hyphens.

    `refused` says why a name has no place here. Names in `also` are left for the caller to check.
    """
    values: dict[str, object] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise InputError(f"settings go at the top level; remove the table {quoted(key)}")
        if name in values:
            raise InputError(f"{quoted(name)} is set twice; remove one")
        if name in refused:
            raise InputError(refused[name])
        if name not in Settings.model_fields and name not in also:
            raise unknown_name("setting", key, [*Settings.model_fields, *also])
        values[name] = as_columns(value) if name.endswith("_column") and value else value
    try:
        Settings.model_validate({name: values[name] for name in values if name not in also})
    except ValidationError as error:
        if error.errors()[0]["loc"]:  # Settings that clash may yet be mended by later ones.
            raise InputError(describe(error)) from None
    return values
