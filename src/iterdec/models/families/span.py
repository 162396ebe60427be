"""The span model, which writes a step by copying stretches of its input."""

from iterdec.core.errors import InputError
from iterdec.core.settings import Overrides, Settings
from iterdec.models.families.family import ATTENTION, Family, Pairs, check_heads

SMALL_ROWS = 2000
"""With fewer, it may be done long before its usual budget."""


def _check(settings: Settings) -> None:
    check_heads(settings)
    if settings.heads % 2:
        raise InputError("the span model needs an even number of heads, half for each side")


def _for_pairs(pairs: Pairs) -> Overrides:
    if len(pairs.examples) < SMALL_ROWS and not pairs.has_budget:
        return {"redraw": 0.5, "valid_every": 100, "patience": 5, "average": 50}
    return {"redraw": 0.5}


FAMILY = Family(
    "iterdec.models.span.model:SpanModel",
    (*ATTENTION, "attention_noise", "share_layers"),
    _check,
    promise=lambda _: 0.5,
    for_pairs=_for_pairs,
    # With a file's wider radius, only the end of a short state is ever far from its step.
    for_found_steps={"radius": Settings().radius},
    copies=True,
    onnx="iterdec.shipping.span:WRITER",
)
