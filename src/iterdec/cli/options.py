"""The flags that are made from the settings, and those that choose test examples."""

from collections.abc import Iterable
from dataclasses import field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from iterdec.cli.loading import Repeated
from iterdec.core.settings import Settings
from iterdec.runs.tasks import Selection

SelectionFlags = Annotated[Selection, tyro.conf.UseAppendAction]
REPEATED = ("source_column", "feature_column")
CHOSEN = ("model", "tokens", "updates", "redraw", "augment", "grouped", "decompose")
"""For a user's pairs, the defaults of these and some others are chosen from the data."""


def given(flags: object) -> dict[str, object]:
    """The settings that these flags change."""
    return {name: value for name, value in vars(flags).items() if value not in (None, ())}


def _setting_flags(names: Iterable[str]) -> type:
    """Flags for these settings, with defaults that `given` can tell from a choice."""
    flags = []
    for name in names:
        setting = Settings.model_fields[name]
        hint = "" if setting.default in (None, "") else f"(default: {setting.default})"
        hint = hint.replace(")", ", or chosen from your pairs)") if name in CHOSEN else hint
        flag = tyro.conf.arg(help=setting.description, help_behavior_hint=hint)
        kind: Any = setting.annotation
        kind, default = (Repeated, ()) if name in REPEATED else (kind | None, None)
        flags.append((name, Annotated[kind, flag], field(default=default)))
    return make_dataclass("SettingFlags", flags, frozen=True)


if TYPE_CHECKING:
    SchemeFlags = object
    ExportFlags = object
    TrainFlags = object
else:
    _COLUMNS = (*REPEATED, "target_column")
    _SCHEME = ("scheme", "tokens", "target_tokens", "decompose", *_COLUMNS, "feedback", "joiner")
    SchemeFlags = _setting_flags(_SCHEME)
    ExportFlags = _setting_flags((*_SCHEME, "data", "seed", "examples", "augment", "hold_out"))
    TrainFlags = _setting_flags(Settings.model_fields)
