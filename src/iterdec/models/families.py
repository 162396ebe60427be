"""The built-in families of models. Adding one takes a module and a row of `FAMILIES`.

This imports no torch, so that settings can be checked before anything slow is loaded.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.plugins import names_code
from iterdec.core.settings import Layer, Settings


@dataclass(frozen=True)
class Family:
    build: str
    """As `module:name`, what makes a `Model` from `(settings, vocabulary, code)`."""
    settings: tuple[str, ...]
    """Those that it reads, of the settings that not every family does."""
    check: Callable[[Settings], None]
    """Refuses settings that cannot go together."""
    defaults: Layer = field(default_factory=dict)
    copies: bool = False
    """Whether it can always write a word that it does not know."""


def _check_heads(settings: Settings) -> None:
    if settings.width % settings.heads:
        raise InputError(f"width ({settings.width}) must be a multiple of heads ({settings.heads})")


def _check_span(settings: Settings) -> None:
    _check_heads(settings)
    if settings.heads % 2:
        raise InputError("the span model needs an even number of heads, half for each side")


def _check_rnn(settings: Settings) -> None:
    if (settings.attention, settings.decoder_start) == ("none", "random"):
        raise InputError("with a random start and no attention, an rnn never sees the source")
    if settings.precision == "bfloat16":
        raise InputError("an rnn trains in float32 only; omit the precision")


_ATTENTION, _REGULARISERS = ("feed_forward", "heads", "radius"), ("dropout", "label_smoothing")

FAMILIES = {
    "span": Family(
        "iterdec.models.span.model:build",
        (*_ATTENTION, "attention_noise", "share_layers"),
        _check_span,
        copies=True,
    ),
    "transformer": Family(
        "iterdec.models.transformer.model:Transformer",
        (*_ATTENTION, *_REGULARISERS, "positions", "copy_decoder", "norm"),
        _check_heads,
        defaults={"layers": 6, "feed_forward": 256, "radius": 8},
    ),
    "rnn": Family(
        "iterdec.models.rnn:RecurrentModel",
        (*_REGULARISERS, "cell", "attention", "decoder_start", "teacher_forcing"),
        _check_rnn,
        defaults={"layers": 1, "width": 128},
    ),
}


def family_of(settings: Settings) -> Family | None:
    """None for a user's own model. Settings that the family cannot take are refused."""
    if names_code(settings.model):
        return None
    if settings.model not in FAMILIES:
        raise unknown_name("model", settings.model, FAMILIES)
    FAMILIES[settings.model].check(settings)
    return FAMILIES[settings.model]


def readers_of(setting: str) -> list[str]:
    """The families that read a setting."""
    return [name for name, family in FAMILIES.items() if setting in family.settings] or [*FAMILIES]


def uses(model: str, setting: str) -> bool:
    """A user's model may read any setting."""
    return model not in FAMILIES or model in readers_of(setting)
