"""A user's own model or position encoding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from iterdec.core.errors import InputError
from iterdec.core.plugins import blame, call, load_object, names_code
from iterdec.core.settings import Settings
from iterdec.models.batching import EncodedStep
from iterdec.models.interface import Model
from iterdec.models.tokens import TokenModel


@dataclass(frozen=True)
class UserCode:
    """The classes that a caller handed over. Saved settings only say that one is needed."""

    model: Callable[..., object] | None = None
    positions: Callable[..., object] | None = None

    @classmethod
    def among(cls, choices: Mapping[str, object]) -> "UserCode":
        return cls(_class_in(choices.get("model")), _class_in(choices.get("positions")))


def build(settings: Settings, vocabulary: int, code: UserCode) -> Model:
    assert code.model is not None
    model = instance(code.model, TokenModel, vocabulary, settings)
    model.label_smoothing = settings.label_smoothing
    return model


def try_out(model: Model, steps: Sequence[EncodedStep]) -> None:
    """Train and decode once on a spare model, and report any failure as the user's code's."""
    if not list(model.parameters()):
        raise InputError(f"{type(model).__name__} has no parameters; give it some to train")
    try:
        with torch.random.fork_rng(devices=[]):
            model.loss(steps).sum().backward()
            model.eval().start([step.input for step in steps]).log_probs()
    except Exception as error:
        raise InputError(f"your code failed on a first batch: {blame(error)}") from error


def _class_in(choice: object) -> Callable[..., object] | None:
    if isinstance(choice, str) and names_code(choice):
        if not callable(found := load_object(choice)):
            raise InputError(f"{choice}: not a class; name one")
        return found
    return choice if callable(choice) else None


def instance(make: Callable[..., object], base: Any, *arguments: object) -> Any:
    made = call(make, *arguments)
    if not isinstance(made, base):
        raise InputError(f"{type(made).__name__} must be a subclass of iterdec.{base.__name__}")
    return made
