"""Notes on how a user's input was understood, from wherever it is read to the user's log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console

from iterdec.core.terminal import console, printable


def _each_once() -> Callable[[str], None]:
    shown = set()

    def show(text: str) -> None:
        if text not in shown:
            shown.add(text)
            current_log().print(printable(f"note: {text}"))

    return show


def current_log() -> Console:
    """Where notes go, and so where progress belongs."""
    return _log.get() or console(stderr=True)


_to_stderr = _each_once()
_show = ContextVar("show", default=_to_stderr)
_log: ContextVar[Console | None] = ContextVar("log", default=None)


def note(text: str) -> None:
    """Tell the user of something that is no error, but may not be what they meant.

    Outside `notes_to`, it goes to standard error, once in a process.
    """
    _show.get()(text)


@contextmanager
def notes_to(log: Console) -> Iterator[None]:
    """Show the notes that are made inside, each once, however often a file is read."""
    shown, logged = _show.set(_each_once()), _log.set(log)
    try:
        yield
    finally:
        _show.reset(shown)
        _log.reset(logged)
