"""Train small sequence models that solve a problem one step at a time.

The names in `__all__` are the public interface. Submodules may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from iterdec.core.errors import InputError, TrainingError
from iterdec.core.steps import END
from iterdec.core.trace import Trace
from iterdec.core.version import __version__

if TYPE_CHECKING:
    from iterdec.api import Run as Run
    from iterdec.api import load as load
    from iterdec.api import train as train
    from iterdec.evaluation.evaluate import Evaluation as Evaluation
    from iterdec.models.tokens import TokenModel as TokenModel
    from iterdec.models.transformer.positions import Positions as Positions
    from iterdec.tasks.python import make_task as make_task
    from iterdec.wrapping import wrap as wrap

# Imported on first use, since torch takes seconds and `--help` must not wait for it.
_HOMES = {
    "Evaluation": "evaluation.evaluate",
    "Positions": "models.transformer.positions",
    "Run": "api",
    "TokenModel": "models.tokens",
    "load": "api",
    "make_task": "tasks.python",
    "train": "api",
    "wrap": "wrapping",
}
__all__ = ["END", "InputError", "Trace", "TrainingError", "__version__", *_HOMES]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"iterdec.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'iterdec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
