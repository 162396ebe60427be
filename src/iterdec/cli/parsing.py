"""From a command's signature to its flags, with mistakes reported on one line."""

import dataclasses
import functools
import inspect
import io
import re
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr

import tyro

from iterdec.errors import InputError, quoted, unknown_name

STYLE = (
    tyro.conf.OmitArgPrefixes,
    tyro.conf.FlagCreatePairsOff,
    tyro.conf.DisallowNone,
    tyro.conf.PositionalMetavarFromFieldName,
)


def parse(name: str, command: Callable[..., None], arguments: list[str]) -> Callable[[], None]:
    """The command with its arguments bound."""
    flags = ["--help", *_flags(command)]
    for argument in arguments:
        flag = argument.partition("=")[0]
        if re.fullmatch(r"--[\w-]+", flag) and flag.replace("_", "-") not in flags:
            raise unknown_name("option", flag, flags)

    @functools.wraps(command)
    def bind(*args: object, **kwargs: object) -> Callable[[], None]:
        return functools.partial(command, *args, **kwargs)

    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):
            bound, extra = tyro.cli(
                bind, prog=f"iterdec {name}", args=arguments, config=STYLE, return_unknown_args=True
            )
    except SystemExit as stop:
        if not stop.code:  # It printed the help.
            raise
        raise InputError(f"{_flattened(complaint.getvalue())}; see iterdec {name} --help") from None
    if extra:
        raise InputError(f"unexpected {quoted(' '.join(extra))}; put a text with spaces in quotes")
    return bound


def _flags(command: Callable[..., None]) -> Iterator[str]:
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            fields = dataclasses.fields(parameter.annotation)
            names = ["no_" * (field.default is True) + field.name for field in fields]
        else:
            names = [] if parameter.kind is parameter.POSITIONAL_ONLY else [parameter.name]
        yield from (f"--{name.rstrip('_').replace('_', '-')}" for name in names)


def _flattened(box: str) -> str:
    """The message inside one of tyro's error boxes."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", box)
    lines = [line.strip("│| ") for line in plain.splitlines() if line.startswith(("│", "|"))]
    message = re.split(r"─{3,}|-{3,}", " ".join(lines))[0] or plain
    return " ".join(message.split()).rstrip(".")
