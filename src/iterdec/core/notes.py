"""Notes on how a user's input was understood, from wherever it is read to the user's log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console

from iterdec.core.terminal import console, printable


def _each_once(log: Callable[[], Console]) -> Callable[[str], None]:
    shown = set()

    def show(text: str) -> None:
        if text not in shown:
            shown.add(text)
            log().print(printable(f"note: {text}"))

    return show


_to_stderr = _each_once(lambda: console(stderr=True))
_show = ContextVar("show", default=_to_stderr)


def note(text: str) -> None:
    """Tell the user of something that is no error, but may not be what they meant.

    Outside `notes_to`, it goes to standard error, once in a process.
    """
    _show.get()(text)


@contextmanager
def notes_to(log: Console) -> Iterator[None]:
    """Show the notes that are made inside, each once, however often a file is read."""
    token = _show.set(_each_once(lambda: log))
    try:
        yield
    finally:
        _show.reset(token)
