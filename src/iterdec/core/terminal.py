"""Progress and logs on standard error, and users' text made safe to show."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TextIO, cast

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

FIRST_LINE_SECONDS, LINE_SECONDS = 2, 10


class _Log:
    """A stream whose failure, such as a closed pipe or a full disk, does not stop the work."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()


def console(*, stderr: bool = False, quiet: bool = False) -> Console:
    file = cast(TextIO, _Log(sys.stderr)) if stderr and sys.stderr else None
    # With markup and emoji on, tokens such as `[red]` and `:cat:` would not stay text.
    plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
    return Console(file=file, stderr=stderr, quiet=quiet, soft_wrap=True, **plain)


def tell(line: str) -> None:
    """Print a line on standard error, if that is open."""
    if sys.stderr:
        _Log(sys.stderr).write(printable(line) + "\n")


@contextmanager
def progress(
    log: Console, stage: str, total: float | None = None, first: float = FIRST_LINE_SECONDS
) -> Iterator[Callable[..., None]]:
    """Show that a stage of work goes on: as a bar, or in a piped log as a line now and then.

    Yields a function that takes `advance`, `completed` or `description`.
    """
    bar, over, began = progress_bar(log), threading.Event(), time.monotonic()
    update = partial(bar.update, bar.add_task(printable(stage), total=total))
    [task] = bar.tasks

    def write_lines() -> None:
        wait = first
        while not over.wait(wait) and bar.disable:
            share = f"{task.percentage:.0f}% after " if total else ""
            log.print(f"... {task.description} ({share}{time.monotonic() - began:.0f} s)")
            wait = LINE_SECONDS

    writer = threading.Thread(target=write_lines, daemon=True)
    with bar:
        writer.start()
        try:
            yield update
        finally:
            over.set()
            writer.join()


def progress_bar(log: Console) -> Progress:
    """A bar with the time left, drawn only where someone can watch it."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=log,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not (log.is_terminal or log.is_jupyter),
    )


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def span(numbers: Iterable[int]) -> str:
    least, *_, most = sorted([*numbers] * 2)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"
