"""Notes on how a user's input was understood, from wherever it is read to the user's log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from rich.console import Console

from iterdec.core.terminal import printable

_show: ContextVar[Callable[[str], None]] = ContextVar("show", default=lambda text: None)


def note(text: str) -> None:
    """Tell the user of something that is no error, but may not be what they meant."""
    _show.get()(text)


@contextmanager
def notes_to(log: Console) -> Iterator[None]:
    """Show the notes that are made inside, each once, however often a file is read."""
    token = _show.set(cache(lambda text: log.print(printable(f"note: {text}"))))
    try:
        yield
    finally:
        _show.reset(token)
