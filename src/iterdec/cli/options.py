"""Flags that several commands share, and the flags made from the settings."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import tyro

import iterdec
from iterdec.decoding.options import DecodingOptions
from iterdec.settings import Settings

if TYPE_CHECKING:
    from iterdec.run import Run
    from iterdec.runs.opened import OpenedRun

USUAL = Settings()


@dataclass(frozen=True)
class Decoding:
    """How to search, and when to give up."""

    beam: int = 1
    """Outputs to keep while searching within a step; 1 is greedy."""
    across_steps: bool = False
    """Keep that many whole traces too, so that a later step can overturn an earlier one."""
    length_penalty: float = 0.0
    """Rank an output by its score over its length to this power."""
    max_steps: int | None = None
    """Give up on an example after this many steps; by default 256 + 16 a source token."""
    max_length: int | None = None
    """Give up when a step passes this many tokens; by default 2,048 + 16 a source token."""

    @property
    def options(self) -> DecodingOptions:
        return cast(DecodingOptions, asdict(self))


@dataclass(frozen=True)
class Opening:
    """How to load the run."""

    checkpoint: Literal["best", "last"] = "best"
    """The weights that did best on validation, or the newest."""
    task: str | None = None
    """Your task, as file.py:name, for gold steps, or if it has a feedback rule of its own."""
    model: str | None = None
    """Your model, as file.py:name, if the run has one."""
    positions: str | None = None
    """Your position encoding, as file.py:name, if the run has one."""
    device: str = "auto"
    """cpu, cuda, cuda:N, or auto for CUDA where there is one."""
    threads: int = 1
    """CPU threads."""

    def load(self, run: str) -> "Run":
        return iterdec.load(run, **asdict(self))

    def open(self, run: str) -> "OpenedRun":
        from iterdec.models.build import UserCode  # Slow to import.
        from iterdec.runs.opened import OpenedRun

        code = UserCode.among(asdict(self))
        return OpenedRun(run, self.task, code, self.checkpoint, self.device, self.threads)


def given(flags: object) -> dict[str, object]:
    """The settings that these flags change."""
    return {
        name: value
        for name, value in vars(flags).items()
        if value is not None and not (isinstance(value, bool) and value == getattr(USUAL, name))
    }


def _setting_flags(names: Iterable[str]) -> type:
    """Flags for these settings, with defaults that `given` can tell from a choice."""
    flags = []
    for name in names:
        setting = Settings.model_fields[name]
        switch = setting.annotation is bool
        hint = "" if switch or setting.default in (None, "") else f"(default: {setting.default})"
        flag = tyro.conf.arg(help=setting.description, help_behavior_hint=hint)
        kind: Any = setting.annotation
        kind, default = (kind, setting.default) if switch else (kind | None, None)
        flags.append((name, Annotated[kind, flag], field(default=default)))
    return make_dataclass("SettingFlags", flags, frozen=True)


if TYPE_CHECKING:
    SchemeFlags = object
    ExportFlags = object
    TrainFlags = object
else:
    _SCHEME = ("scheme", "tokens", "source_column", "target_column", "feedback", "joiner")
    SchemeFlags = _setting_flags(_SCHEME)
    ExportFlags = _setting_flags((*_SCHEME, "data", "seed", "examples", "augment"))
    TrainFlags = _setting_flags(Settings.model_fields)
