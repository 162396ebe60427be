"""Notes on how a user's input was understood, from wherever it is read to the user's log."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from rich.console import Console

from iterdec.core.terminal import console, printable


class _Notes(NamedTuple):
    log: Console | None
    shown: set[str]


_TO_STDERR = _Notes(None, set())
_notes = ContextVar("notes", default=_TO_STDERR)


def current_log() -> Console:
    """Where notes go, and so where progress belongs."""
    return _notes.get().log or console(stderr=True)


def note(text: str) -> None:
    """Tell the user of something that is no error, but may not be what they meant.

    Outside `notes_to`, it goes to standard error, once in a process.
    """
    if text not in (shown := _notes.get().shown):
        shown.add(text)
        current_log().print(printable(f"note: {text}"))


@contextmanager
def notes_to(log: Console) -> Iterator[None]:
    """Show the notes that are made inside, each once, however often a file is read."""
    before = _notes.set(_Notes(log, set()))
    try:
        yield
    finally:
        _notes.reset(before)
