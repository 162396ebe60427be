"""Flags that several commands share, and the flags made from the training settings."""

from dataclasses import dataclass, field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

import iterdec
from iterdec.settings import Settings

if TYPE_CHECKING:
    from iterdec.api import Run


@dataclass(frozen=True)
class Decoding:
    max_steps: int | None = None
    """Give up on an example after this many steps; by default 256 + 16 a source token."""
    max_length: int | None = None
    """Give up when a step passes this many tokens; by default 2,048 + 16 a source token."""
    checkpoint: Literal["best", "last"] = "best"
    """The weights that did best on validation, or the newest."""
    device: str = "auto"
    """cpu, cuda, cuda:N, or auto for CUDA where there is one."""
    threads: int = 1
    """CPU threads."""

    def load(self, run: str) -> "Run":
        return iterdec.load(
            run, checkpoint=self.checkpoint, device=self.device, threads=self.threads
        )

    @property
    def limits(self) -> dict[str, int | None]:
        return {"max_steps": self.max_steps, "max_length": self.max_length}


def _setting_flags() -> type:
    """The settings with None for every default, so that a flag left out overrides nothing."""
    flags = []
    for name, setting in Settings.model_fields.items():
        hint = "" if setting.default is None else f"(default: {setting.default})"
        flag = tyro.conf.arg(help=setting.description, help_behavior_hint=hint)
        kind = Annotated[setting.annotation | None, flag]  # type: ignore[name-defined]
        flags.append((name, kind, field(default=None)))
    return make_dataclass("SettingFlags", flags, frozen=True)


if TYPE_CHECKING:

    @dataclass(frozen=True)
    class SettingFlags: ...

else:
    SettingFlags = _setting_flags()
