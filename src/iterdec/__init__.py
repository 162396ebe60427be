"""Train small sequence models that solve a problem one step at a time.

The names in `__all__` are the public interface. Submodules may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from iterdec.decoding.trace import Trace
from iterdec.errors import InputError, TrainingError
from iterdec.version import __version__

if TYPE_CHECKING:
    from iterdec.api import Run, load, train
    from iterdec.evaluation.evaluate import Evaluation

__all__ = [
    "Evaluation",
    "InputError",
    "Run",
    "Trace",
    "TrainingError",
    "__version__",
    "load",
    "train",
]


def __getattr__(name: str) -> object:
    # The rest needs torch, which takes seconds to import, so `--help` must not wait for it.
    if name in __all__:
        return getattr(import_module("iterdec.api"), name)
    raise AttributeError(f"module 'iterdec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
