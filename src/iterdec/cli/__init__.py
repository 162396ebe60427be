"""The command line: parsing, and turning errors into short messages and exit statuses."""

import io
import os
import sys
from collections.abc import Sequence

import tyro

from iterdec.cli.commands import COMMANDS
from iterdec.core.errors import InputError, TrainingError, unknown_name
from iterdec.core.terminal import printable
from iterdec.core.version import __version__

DESCRIPTION = "Train small sequence models that solve a problem one step at a time."
STYLE = (
    tyro.conf.OmitArgPrefixes,
    tyro.conf.FlagCreatePairsOff,
    tyro.conf.DisallowNone,
    tyro.conf.PositionalMetavarFromFieldName,
)


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), 2)
    except TrainingError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error.filename or 'input or output'}: {error.strerror}", 1)
    except KeyboardInterrupt:
        return 130
    return 0


def _run(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name == "--version":
        print(f"iterdec {__version__}")
    elif name in ("-h", "--help"):
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS, prog="iterdec", description=DESCRIPTION, args=[name]
        )
    elif name in COMMANDS:
        tyro.cli(COMMANDS[name], prog=f"iterdec {name}", args=rest, config=STYLE)
    else:
        raise unknown_name("command", name, COMMANDS)


def _fail(message: str, status: int) -> int:
    print(f"iterdec: {printable(message)}", file=sys.stderr)
    return status
