"""Progress and logs on standard error, and users' text made safe to show."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


def console(*, stderr: bool = False, quiet: bool = False) -> Console:
    # With markup and emoji on, tokens such as `[red]` and `:cat:` would not stay text.
    return Console(
        stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def progress_bar(log: Console) -> Progress:
    """A bar with the time left, drawn only where someone can watch it."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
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
