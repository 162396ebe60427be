"""The command line: parsing, and turning errors into short messages and exit statuses."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import TextIO

import tyro

from iterdec.core.errors import InputError, TrainingError, is_out_of_memory, unknown_name
from iterdec.core.notes import notes_to
from iterdec.core.plugins import USER_MODULE
from iterdec.core.terminal import console, tell
from iterdec.core.version import __version__
from iterdec.files.text import reading_pipes_once

DESCRIPTION = "Train small sequence models that solve a problem one step at a time."
COMMANDS = {
    "tasks": "commands:tasks",
    "steps": "commands:steps",
    "train": "commands:train",
    "eval": "commands:evaluate",
    "predict": "predict:predict",
    "trace": "commands:trace",
    "score": "commands:score",
    "report": "report:report",
    "reproduce": "reproduce:reproduce",
    "export": "export:export",
    "onnx": "onnx:onnx",
    "download": "commands:download",
}
"""Only the one that is run is imported."""
STYLE = tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone, tyro.conf.PositionalMetavarFromFieldName


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(_skip_last_collection)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with notes_to(console(stderr=True)), reading_pipes_once():
            _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), 2)
    except TrainingError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:
        _abandon(sys.stdout)  # The reader has all it wants.
    except OSError as error:
        return _fail(f"{error.filename or 'input or output'}: {error.strerror}", 1)
    except KeyboardInterrupt:
        return 130
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        return _fail("out of memory; use fewer or shorter rows, or a smaller --beam", 1)
    finally:
        try:
            if sys.stderr:
                sys.stderr.flush()
        except OSError:
            _abandon(sys.stderr)
    return 0


def _run(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name == "--version":
        print(f"iterdec {__version__}")
    elif name in ("-h", "--help"):
        tyro.extras.subcommand_cli_from_dict(
            {one: _command(one) for one in COMMANDS},
            prog="iterdec",
            description=DESCRIPTION,
            args=[name],
        )
    elif name in COMMANDS:
        tyro.cli(_command(name), prog=f"iterdec {name}", args=rest, config=STYLE)
    else:
        raise unknown_name("command", name, COMMANDS)


def _command(name: str) -> Callable[..., None]:
    return resolve_name(f"iterdec.cli.{COMMANDS[name]}")


def _skip_last_collection() -> None:
    """It takes half a second with torch, but it flushes the files that a user's code left open."""
    if not any(name.startswith(USER_MODULE) for name in list(sys.modules)):
        gc.freeze()


def _fail(message: str, status: int) -> int:
    tell(f"iterdec: {message}")
    return status


def _abandon(stream: TextIO) -> None:
    """Or Python would fail to flush it at exit, and change the exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
