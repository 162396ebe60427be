"""Flags for opening a run. They import nothing slow, so that `predict` starts soon."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from iterdec.core.plugins import file_of

if TYPE_CHECKING:
    from iterdec.trained import Trained

Repeated = Annotated[tuple[str, ...], tyro.conf.UseAppendAction]
Switch = Annotated[bool, tyro.conf.FlagCreatePairsOff]


@dataclass(frozen=True)
class LoadOptions:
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
    """CPU cores to use. Each answers a share of the sources."""

    def code_files(self) -> list[Path]:
        return [file_of(name) for name in (self.task, self.model, self.positions) if name]

    def load(self, run: str) -> "Trained":
        from iterdec.models.user_code import UserCode
        from iterdec.trained import Trained

        code = UserCode.among({"model": self.model, "positions": self.positions})
        return Trained(Path(run), self.task, code, self.checkpoint, self.device, self.threads)
