"""The settings that a one-step run on a user's pairs chooses from them."""

from collections.abc import Sequence
from statistics import fmean

from iterdec.core.notation import Notation
from iterdec.core.settings import Layer, Settings
from iterdec.core.steps import Example
from iterdec.models.families import uses
from iterdec.tasks.tokens import has_new_words

FEW_ROWS = 50
"""With fewer, every row is needed for training."""
SMALL_ROWS = 2000
"""With fewer, the span model may be done long before its usual budget."""
TRANSDUCER_ROWS, TRANSDUCER_TOKENS, TRANSDUCER_WORDS = 16_000, 128, 1500
"""Past any of these, the span model is the better use of the time."""
REDRAW = 0.5


def recipe(examples: Sequence[Example], settings: Settings, choices: Layer) -> Layer:
    """What to lay under the user's `choices`. `settings` are those without this layer."""
    rows, has_budget = len(examples), bool({"updates", "seconds"} & choices.keys())
    model = str(choices.get("model") or _model(examples, settings, choices, has_budget))
    layer: dict[str, object] = {"model": model}
    if model == "transducer":
        layer |= _for_transducer(_kept(examples, settings))
    elif model == "span":
        layer["redraw"] = REDRAW
        if rows < SMALL_ROWS and not has_budget:
            layer |= {"valid_every": 100, "patience": 5, "average": 50}
    # Where the sides have different tokens, as letters and sounds do, a match is no plain copy.
    transcribes = settings.notation.source != settings.notation.answer
    if transcribes and model == "transducer":
        layer |= {"unknown_rate": 0.02, "dropout": 0.5 if rows < 3000 else 0.3}
    if transcribes or not settings.augment:
        layer.pop("redraw", None)
    if rows < FEW_ROWS and (model == "transducer" or not has_budget):
        layer["hold_out"] = "none"
    learns_all = choices.get("hold_out", layer.get("hold_out")) == "none" and not settings.valid
    if has_budget or learns_all:  # A user's budget is spent, and known rows cannot show a gain.
        layer.pop("patience", None)
    return layer


def _model(
    examples: Sequence[Example], settings: Settings, choices: Layer, has_budget: bool
) -> str:
    if (
        len(examples) > TRANSDUCER_ROWS
        or max(one.length for one in _kept(examples, settings)) > TRANSDUCER_TOKENS
        or len({word for one in examples for word in one.source + one.answer}) > TRANSDUCER_WORDS
        or settings.precision != "float32"
        or not all(uses("transducer", name) for name in choices)
    ):
        return "span"
    is_tiny = len(examples) < FEW_ROWS and (not has_budget or has_new_words(examples))
    return "transducer" if is_tiny or settings.notation != Notation() else "span"


def _kept(examples: Sequence[Example], settings: Settings) -> Sequence[Example]:
    most = settings.skip_longer
    return [one for one in examples if most is None or one.length <= most] or examples


def _for_transducer(examples: Sequence[Example]) -> Layer:
    """The fewer the rows, the sooner it is done, and the more it needs made-up ones."""
    rows = len(examples)
    size = fmean(max(len(one.source), len(one.answer) + 1) for one in examples)
    updates = min(max(round(100 * rows**0.5), 500), 4000) // 100 * 100
    batch = 16 if rows < 300 else 24 if rows < 3000 else 32
    return {
        "updates": updates,
        "valid_every": max(100, updates // 1500 * 100),
        "patience": 6,
        "average": min(updates // 8, 300),
        "batch_tokens": round(batch * size),
        "width": 64 if rows < 300 else 80,
        "dropout": 0.4 if rows < 3000 else 0.25,
        "redraw": 0.8 if rows < 300 else 0.5 if rows < 3000 else 0.2,
    }
