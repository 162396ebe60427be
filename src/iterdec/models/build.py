"""From settings, and any code of the user's, to a network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from iterdec.data.batching import EncodedStep
from iterdec.errors import InputError
from iterdec.models.interface import Model
from iterdec.models.positions import POSITIONS, Positions
from iterdec.models.rnn import RecurrentModel
from iterdec.models.span import SpanModel
from iterdec.models.tokens import TokenModel
from iterdec.models.transformer import Transformer
from iterdec.plugins import blame, load_object, names_code
from iterdec.settings import MODELS, Settings


@dataclass(frozen=True)
class UserCode:
    """The classes that a caller handed over. Saved settings only say that one is needed."""

    model: Callable[..., object] | None = None
    positions: Callable[..., object] | None = None

    @classmethod
    def among(cls, choices: Mapping[str, object]) -> "UserCode":
        return cls(_class_in(choices.get("model")), _class_in(choices.get("positions")))


def build_model(settings: Settings, vocabulary: int, code: UserCode) -> Model:
    """A new model on the CPU, seeded without disturbing the caller's random numbers."""
    for kind, built_in in ("model", MODELS), ("positions", POSITIONS):
        name, given = getattr(settings, kind), getattr(code, kind) is not None
        if name not in built_in and not given:
            raise InputError(f"this run needs your code; pass it again with --{kind} {name}")
        if name in built_in and given:
            raise InputError(f"this run has the built-in {kind} {name}; omit --{kind}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        if code.model is not None:
            model = _instance(code.model, TokenModel, vocabulary, settings)
            model.label_smoothing = settings.label_smoothing
            return model
        if settings.model == "transformer":
            return _transformer(settings, vocabulary, code)
        return (_span if settings.model == "span" else _rnn)(settings, vocabulary)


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


def _span(settings: Settings, vocabulary: int) -> Model:
    return SpanModel(
        vocabulary,
        width=settings.width,
        hidden=settings.feed_forward,
        heads=settings.heads,
        layers=settings.layers,
        radius=settings.radius,
        noise=settings.attention_noise,
        shared=settings.share_layers,
    )


def _transformer(settings: Settings, vocabulary: int, code: UserCode) -> Model:
    kind, sizes = code.positions or POSITIONS[settings.positions], (settings.width, settings.heads)
    return Transformer(
        vocabulary,
        width=settings.width,
        hidden=settings.feed_forward,
        heads=settings.heads,
        layers=settings.layers,
        positions=partial(_instance, kind, Positions, *sizes, settings.radius),
        copy=settings.copy_decoder,
        norm=settings.norm,
        dropout=settings.dropout,
        label_smoothing=settings.label_smoothing,
    )


def _rnn(settings: Settings, vocabulary: int) -> Model:
    return RecurrentModel(
        vocabulary,
        width=settings.width,
        layers=settings.layers,
        cell=settings.cell,
        attention=settings.attention,
        decoder_start=settings.decoder_start,
        teacher_forcing=settings.teacher_forcing,
        dropout=settings.dropout,
        label_smoothing=settings.label_smoothing,
    )


def _class_in(choice: object) -> Callable[..., object] | None:
    if isinstance(choice, str) and names_code(choice):
        if not callable(found := load_object(choice)):
            raise InputError(f"{choice}: not a class; name one")
        return found
    return choice if callable(choice) else None


def _instance(make: Callable[..., object], base: Any, *arguments: object) -> Any:
    try:
        made = make(*arguments)
    except Exception as error:
        raise blame(error) from error
    if not isinstance(made, base):
        raise InputError(f"{type(made).__name__} must be a subclass of iterdec.{base.__name__}")
    return made
