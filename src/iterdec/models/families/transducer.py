"""The transducer, which moves a cursor over the source as it writes."""

from statistics import fmean

from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Overrides
from iterdec.models.families.family import FEW_ROWS, Family, Pairs, check_float32

MOST_ROWS, MOST_TOKENS, MOST_WORDS = 16_000, 128, 1500
"""Past any of these, another model is the better use of the time."""


def _suits(pairs: Pairs) -> bool:
    examples, notation = pairs.examples, pairs.settings.notation
    is_tiny = len(examples) < FEW_ROWS and (not pairs.has_budget or pairs.has_new_words)
    return (
        (is_tiny or notation.columns > 1 or "characters" in (notation.source, notation.answer))
        and len(examples) <= MOST_ROWS
        and max(one.length for one in pairs.kept) <= MOST_TOKENS
        and len({word for one in examples for word in one.source + one.answer}) <= MOST_WORDS
        and pairs.settings.precision == "float32"
    )


def _for_pairs(pairs: Pairs) -> Overrides:
    """The fewer the rows, the sooner it is done, and the more it needs made-up ones."""
    rows = len(pairs.kept)
    size = fmean(max(len(one.source), len(one.answer) + 1) for one in pairs.kept)
    updates = min(max(round(100 * rows**0.5), 500), 4000) // 100 * 100
    batch = 16 if rows < 300 else 24 if rows < 3000 else 32
    chosen: dict[str, object] = {
        "updates": updates,
        "valid_every": max(100, updates // 1500 * 100),
        "patience": 6,
        "average": min(updates // 8, 300),
        "batch_tokens": round(batch * size),
        "width": 64 if rows < 300 else 80,
        "dropout": 0.4 if rows < 3000 else 0.25,
        "redraw": 0.8 if rows < 300 else 0.5 if rows < 3000 else 0.2,
    }
    if pairs.transcribes:
        chosen |= {"unknown_rate": 0.02, "dropout": 0.5 if len(pairs.examples) < 3000 else 0.3}
    return chosen | ({"hold_out": "none"} if len(pairs.examples) < FEW_ROWS else {})


FAMILY = Family(
    "iterdec.models.transducer.model:Transducer",
    ("dropout",),
    check_float32,
    defaults={
        "optimiser": "adam",
        "learning_rate": 5e-3,
        "schedule": "flat",
        "average": 100,
        "dropout": 0.4,
        "unknown_rate": 0.1,
        "batch_tokens": 256,
    },
    suits=_suits,
    for_pairs=_for_pairs,
    copies=True,
    vocabulary=KindsVocabulary,
    longest=256,
    onnx="iterdec.shipping.transducer:WRITER",
)
