"""A user's own Python code, named as `file.py:name`. Only a caller names it, never a run folder."""

import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from iterdec.core.errors import InputError, unknown_name

T = TypeVar("T")
PACKAGE = Path(__file__).parents[1]
USER_MODULE = "iterdec_user_"
"""How the name of a module that `load_object` has run begins."""


def names_code(text: str) -> bool:
    return text.endswith(".py") or text.rpartition(":")[0].endswith(".py")


def file_of(text: str) -> Path:
    """The file that a path or `file.py:name` names."""
    file = text.rpartition(":")[0]
    return Path(file if file.endswith(".py") else text)


def load_object(text: str) -> object:
    """Run the file, as Python would import it, and return what it calls `name`."""
    if text.endswith(".py"):
        raise InputError(f"{text}: say which object in the file to use, as in {text}:name")
    file, _, name = text.rpartition(":")
    path = Path(file).absolute()
    spec = importlib.util.spec_from_file_location(USER_MODULE + path.stem, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise InputError(f"{file}: no such file; check the path")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:  # So that it can import its neighbours, as a script can.
        sys.path.append(str(path.parent))
    try:
        call(spec.loader.exec_module, module)
    except SystemExit:
        raise InputError(f"{file}: exits when it is loaded; remove the call that does so") from None
    if not hasattr(module, name):
        known = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{file}: {unknown_name('name', name, known)}")
    return getattr(module, name)


def call(function: Callable[..., T], *arguments: object) -> T:
    try:
        return function(*arguments)
    except Exception as error:
        raise blame(error) from error


def blame(error: Exception) -> InputError:
    """An exception from a user's code, as one line that names the place in it."""
    if isinstance(error, SyntaxError):
        return InputError(f"{error.filename}, line {error.lineno}: {error.msg}")
    libraries = [str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    places = [
        f"{frame.filename}, line {frame.lineno}: "
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and not any(map(Path(frame.filename).is_relative_to, libraries))
    ]
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return InputError(f"{places[-1] if places else ''}{kind}{error}")
