"""How widely to search, and when to give up. The fields are also flags and keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.steps import MAX_TOKENS, Tokens

MAX_BEAM = 256
MAX_LENGTH_PENALTY = 4
STEPS, LENGTH, PER_TOKEN = 256, 2048, 16
"""The default limits, and what each token of a source adds to both."""


@dataclass(frozen=True)
class Search:
    """The options that a `StepModel` is told of."""

    beam: int = 1
    """Outputs to keep while searching within a step; 1 is greedy."""
    length_penalty: float = 0.0
    """Rank an output by its score over its length to this power."""
    across_steps: bool = False
    """Keep that many whole traces too, so that a later step can overturn an earlier one."""

    def __post_init__(self) -> None:
        _check_size("the beam", self.beam)
        if not 0 <= self.length_penalty <= MAX_LENGTH_PENALTY:
            raise InputError(
                f"the length penalty must be from 0 to {MAX_LENGTH_PENALTY},"
                f" not {self.length_penalty}"
            )

    @property
    def traces(self) -> int:
        """How many unfinished traces a source keeps from one step to the next."""
        return self.beam if self.across_steps else 1

    def for_nbest(self, count: int) -> Self:
        """This search, widened as far as it must be to find `count` answers."""
        _check_size("the size of an n-best list", count)
        return replace(self, beam=max(self.beam, count), across_steps=True) if count > 1 else self


@dataclass(frozen=True)
class Options(Search):
    """How to search, and when to give up."""

    max_steps: int | None = None
    """Give up on an example after this many steps; by default 256 + 16 a source token."""
    max_length: int | None = None
    """Give up when a step passes this many tokens; by default 2,048 + 16 a source token."""

    SCALE: ClassVar[float] = 1  # Of the default limits, which depend on the source alone.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_steps is not None and self.max_steps < 1:
            raise InputError(f"the step limit must be at least 1, not {self.max_steps}")
        if self.max_length is not None and not 1 <= self.max_length <= MAX_TOKENS:
            raise InputError(
                f"the length limit must be from 1 to {MAX_TOKENS:,}, not {self.max_length}"
            )

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        names = [field.name for field in fields(cls)]
        for name in keywords.keys() - names:
            raise unknown_name("option", name, names)
        return cls(**keywords)

    @property
    def search(self) -> Search:
        return Search(self.beam, self.length_penalty, self.across_steps)

    def steps_for(self, source: Tokens) -> int:
        return self.max_steps or round(self.SCALE * (STEPS + PER_TOKEN * len(source)))

    def length_for(self, source: Tokens) -> int:
        """The most tokens in an output, or in an input built from outputs."""
        usual = round(self.SCALE * (LENGTH + PER_TOKEN * len(source)))
        return self.max_length or min(usual, MAX_TOKENS)


def _check_size(name: str, size: int) -> None:
    if not isinstance(size, int) or not 1 <= size <= MAX_BEAM:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_BEAM}, not {size!r}")


GREEDY = Options()
