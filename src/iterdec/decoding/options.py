"""How widely to search. The command line reads this without importing torch."""

from dataclasses import dataclass, replace
from typing import TypedDict

from iterdec.decoding.limits import Limits
from iterdec.errors import InputError, unknown_name

MAX_BEAM = 256
MAX_LENGTH_PENALTY = 4


@dataclass(frozen=True)
class Search:
    beam: int = 1
    """How many unfinished outputs to keep. 1 is greedy search."""
    length_penalty: float = 0.0
    """An output is ranked by its score over its length to this power."""
    across_steps: bool = False
    """Keep `beam` whole traces too, where otherwise each step commits to its best output."""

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

    def for_nbest(self, count: int) -> "Search":
        """This search, widened as far as it must be to find `count` answers."""
        _check_size("the size of an n-best list", count)
        return replace(self, beam=max(self.beam, count), across_steps=True) if count > 1 else self


def _check_size(name: str, size: int) -> None:
    if not isinstance(size, int) or not 1 <= size <= MAX_BEAM:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_BEAM}, not {size!r}")


GREEDY = Search()


class DecodingOptions(TypedDict, total=False):
    """The keywords of `Run`'s methods: the limits and the search together."""

    max_steps: int | None
    max_length: int | None
    beam: int
    length_penalty: float
    across_steps: bool


def limits_and_search(options: DecodingOptions) -> tuple[Limits, Search]:
    for name in options.keys() - DecodingOptions.__annotations__:
        raise unknown_name("option", name, DecodingOptions.__annotations__)
    return Limits(options.get("max_steps"), options.get("max_length")), Search(
        options.get("beam", 1), options.get("length_penalty", 0), options.get("across_steps", False)
    )
