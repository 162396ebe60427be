"""The list of what iterdec wrote in a run's folder. It replaces and deletes nothing else there."""

import os
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.files.atomic import PARTIAL, drafting

LEDGER = ".written"
_HEADING = "What iterdec wrote (+) and removed (-) in this folder. Its drafts are called "
_NAME = re.compile(r"\.?\w[\w.-]*(/\w[\w.-]*)?")
"""The list may come from anyone, so no name in it leads out of the folder."""


@dataclass(frozen=True)
class Ledger:
    """A name is listed before its file is made, and struck off after that is gone."""

    folder: Path
    unlisted: Callable[[], Iterable[str]]
    """What a run that has no list is known to have written."""

    def exists(self) -> bool:
        return bool(self._lines())

    def names(self) -> list[str]:
        if not (lines := self._lines()):
            return list(self.unlisted())
        last = {line[1:]: line[:1] for line in lines[1:]}
        return [name for name, sign in last.items() if sign == "+" and _NAME.fullmatch(name)]

    def others(self, names: Iterable[str]) -> list[str]:
        """Those of these names that something of the user's has."""
        own = {*self.names(), *([LEDGER, self._draft()] if self.exists() else [])}
        return [name for name in names if name not in own and os.path.lexists(self.folder / name)]

    def claim(self, name: str) -> None:
        if self.others([name]):
            raise in_the_way(self.folder, name)
        self._begin()
        if name not in self.names():
            self._append(f"\n+{name}")

    def write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        try:
            self.claim(name)
            path.parent.mkdir(exist_ok=True)
            # One process writes a run, so the next write can take over a draft that a kill left.
            with drafting(path, self._draft()) as file:
                file.write(content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error

    def remove(self, name: str) -> None:
        """A file, or a folder if it is empty. One that holds a user's files stays listed."""
        path = self.folder / name
        if name not in self.names() or (path.parent != self.folder and path.parent.is_symlink()):
            return
        self._begin()
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif not _removed_if_empty(path):
            return
        if path.parent != self.folder:
            _removed_if_empty(path.parent)
        self._append(f"\n-{name}")

    def discard(self) -> None:
        if self.exists():
            (self.folder / self._draft()).unlink(missing_ok=True)
            (self.folder / LEDGER).unlink()

    def _begin(self) -> None:
        if self.exists():
            return
        path = self.folder / LEDGER
        if os.path.lexists(path) and path.lstat().st_size:
            raise in_the_way(self.folder, LEDGER)
        known = "".join(f"\n+{name}" for name in self.unlisted())
        self._append(f"{_HEADING}.{secrets.token_hex(8)}{PARTIAL}{known}")

    def _draft(self) -> str:
        return self._lines()[0].removeprefix(_HEADING)

    def _lines(self) -> list[str]:
        path = self.folder / LEDGER
        lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
        heading = rf"{re.escape(_HEADING)}\.\w+{PARTIAL}"
        return lines if lines and re.fullmatch(heading, lines[0]) else []

    def _append(self, text: str) -> None:
        with (self.folder / LEDGER).open("a", encoding="utf-8") as file:
            file.write(text)


def in_the_way(folder: Path, name: str) -> InputError:
    return InputError(
        f"{folder}: holds {name}, which iterdec did not write and a run would replace; "
        "move it, or choose another --out"
    )


def _removed_if_empty(folder: Path) -> bool:
    try:
        folder.rmdir()
    except OSError:
        return False
    return True
