"""What a cell measures, and the names of its file and its run folder."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from typing import Literal

import pydantic

from iterdec.core.settings import Settings
from iterdec.loop.options import Options


@pydantic.dataclasses.dataclass(frozen=True, config={"extra": "forbid", "strict": True})
class Scoring(Options):
    """What can change without training again: the search, and what it is tried on."""

    test_data: Literal["generated", "official"] | None = None
    test_sets: tuple[str, ...] = pydantic.Field(default=(), strict=False)
    """By default, all but the task's harder ones."""
    test_limit: int | None = pydantic.Field(default=None, ge=1)
    """Score a fixed random sample of this size. A file's first lines may not be typical."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    """All that decides a cell's result. A user's file stands here as its name and a hash.

    Names follow only what was chosen, so they outlast a changed default and a new setting.
    """

    task: str
    settings: Settings
    scoring: Scoring
    trains: bool = True
    """Otherwise the cell only counts the data."""
    test_file: str | None = None
    """What it is scored on, if not the task's test sets. Training does not know of it."""
    preset: str = field(compare=False)
    chosen: tuple[str, ...] = field(compare=False)
    """The settings that were not left to a default."""

    @property
    def run_name(self) -> str:
        """The same for all cells that differ only in their scoring."""
        settings = self.settings
        choices = settings.model_dump(include=set(self.chosen))
        identity = json.dumps([self.preset, choices], sort_keys=True)
        how = (settings.scheme, settings.model if self.trains else "counts")
        parts = (self.task, *(map(str, how) if settings.scheme else ["plain"]))
        words = re.sub(
            r"[^A-Za-z0-9_]+", "-", "-".join(one.partition("@")[0][:40] for one in parts)
        )
        return f"{words.strip('-')}-seed{settings.seed}-{digest(self.task + identity)[:8]}"

    @property
    def name(self) -> str:
        scoring = asdict(self.scoring).items() - asdict(Scoring()).items()
        return f"{self.run_name}-{digest(json.dumps([sorted(scoring), self.test_file]))[:6]}"

    def changes(self, today: "Definition") -> dict[str, tuple[object, object]]:
        """Each setting that was recorded here and is different today, with both values."""
        then, now = self.settings.model_dump(exclude_unset=True), today.settings.model_dump()
        return {name: (value, now[name]) for name, value in then.items() if value != now[name]}

    def amounts_to(self, today: "Definition") -> bool:
        """Whether it comes to the same settings, whichever of them were chosen."""
        names = self.settings.model_fields_set.union(today.chosen)
        return all(
            getattr(self, part) == getattr(today, part)
            for part in ("task", "scoring", "trains", "test_file")
        ) and all(getattr(self.settings, name) == getattr(today.settings, name) for name in names)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
