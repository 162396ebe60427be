"""The errors that users meet, and help with wording them."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """Training could not go on. The run keeps its last good checkpoint."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one or else all."""
    names = list(known)
    nearest = [other for other in names if name in other.split("/")]
    nearest = nearest or difflib.get_close_matches(name.lower(), names, n=1)
    if nearest:
        hint = f"did you mean {' or '.join(map(repr, nearest))}?"
    else:
        hint = f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {quoted(name)}; {hint}")


def quoted(text: str, limit: int = 40) -> str:
    """A user's text, short enough for a message and with control characters escaped."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe(error: "ValidationError") -> str:
    """The first problem that pydantic found, on one line."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    field = ".".join(map(str, problem["loc"]))
    if not field:
        return message
    if problem["type"] == "missing":
        return f"{field} is missing"
    return f"{field}: {message[0].lower()}{message[1:]}, not {repr(problem['input'])[:40]}"


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch raises a plain `RuntimeError`, which only its words tell apart."""
    words = "can't allocate memory|not enough memory|out of memory|bad_alloc"
    is_torchs = isinstance(error, RuntimeError) and re.search(words, str(error)) is not None
    return is_torchs or isinstance(error, MemoryError)


@contextmanager
def about(place: object) -> Iterator[None]:
    """Say in any error of the user's where it arose."""
    try:
        yield
    except ValueError as error:
        from pydantic import ValidationError  # Slow to import, and not every command needs it.

        if not isinstance(error, InputError | ValidationError):
            raise
        problem = describe(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{place}: {problem}") from None
