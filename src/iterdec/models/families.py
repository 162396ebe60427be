"""The built-in families of models. Adding one takes a module and a row of `FAMILIES`.

This imports no torch, so that settings can be checked before anything slow is loaded.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.kinds import KindsVocabulary
from iterdec.core.plugins import names_code
from iterdec.core.settings import Layer, Settings
from iterdec.core.steps import MAX_TOKENS
from iterdec.core.vocabulary import Vocabulary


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
    vocabulary: type[Vocabulary] = Vocabulary
    longest: int = MAX_TOKENS
    """The most tokens on either side of a step that it can be trained on."""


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


def _check_transducer(settings: Settings) -> None:
    if settings.precision == "bfloat16":
        raise InputError("the transducer trains in float32 only; omit the precision")


_ATTENTION = ("layers", "feed_forward", "heads", "radius")
_REGULARISERS = ("dropout", "label_smoothing")

FAMILIES = {
    "span": Family(
        "iterdec.models.span.model:build",
        (*_ATTENTION, "attention_noise", "share_layers"),
        _check_span,
        copies=True,
    ),
    "transducer": Family(
        "iterdec.models.transducer.model:build",
        ("dropout",),
        _check_transducer,
        defaults={
            "optimiser": "adam",
            "learning_rate": 5e-3,
            "schedule": "flat",
            "average": 100,
            "dropout": 0.4,
            "unknown_rate": 0.1,
            "batch_tokens": 256,
        },
        copies=True,
        vocabulary=KindsVocabulary,
        longest=256,
    ),
    "transformer": Family(
        "iterdec.models.transformer.model:Transformer",
        (*_ATTENTION, *_REGULARISERS, "positions", "copy_decoder", "norm"),
        _check_heads,
        defaults={"layers": 6, "feed_forward": 256, "radius": 8},
    ),
    "rnn": Family(
        "iterdec.models.rnn:RecurrentModel",
        ("layers", *_REGULARISERS, "cell", "attention", "decoder_start", "teacher_forcing"),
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


def vocabulary_type(settings: Settings) -> type[Vocabulary]:
    return FAMILIES[settings.model].vocabulary if settings.model in FAMILIES else Vocabulary


def readers_of(setting: str) -> list[str]:
    """The families that read a setting."""
    return [name for name, family in FAMILIES.items() if setting in family.settings] or [*FAMILIES]


def uses(model: str, setting: str) -> bool:
    """A user's model may read any setting."""
    return model not in FAMILIES or model in readers_of(setting)
