"""The tagger, which needs many rows whose answers follow the order of their sources."""

from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Overrides
from iterdec.models.families import transducer
from iterdec.models.families.family import Family, Pairs, allows_one_step, check_one_step

SEEN, GROWTH, MOST_TOKENS = 400, 0.75, 4_000_000
"""Training sees this many tokens times their number to that power."""
BY_TOKENS = {
    1_500_000: (4096, 128, 0.1),
    400_000: (2048, 96, 0.12),
    150_000: (1536, 96, 0.2),
    0: (1024, 96, 0.3),
}
"""From so many tokens in the sources: those in a batch, the width and the dropout."""


def _promise(pairs: Pairs) -> float:
    """Only for sounds from letters is it ahead of the transducer, which can reorder."""
    notation = pairs.settings.notation
    suits = notation.source == "characters" and notation.columns == 1
    suits &= allows_one_step(pairs.settings)
    if not (suits and len(pairs.kept) >= transducer.LARGE and transducer.FAMILY.promise(pairs)):
        return 0
    return 0.9 if pairs.transcribes else 0.7


def _for_pairs(pairs: Pairs) -> Overrides:
    tokens = min(sum(len(one.source) for one in pairs.kept), MOST_TOKENS)
    batch, width, dropout = next(one for least, one in BY_TOKENS.items() if tokens >= least)
    updates = max(round(SEEN * tokens**GROWTH / batch, -2), 100)
    return {
        "scheme": "direct",
        "updates": int(updates),
        "valid_every": int(max(updates // 1500, 2) * 50),
        "patience": 5,
        "schedule": "flat",
        "cooldown": 0.7,
        "batch_tokens": batch,
        "width": width,
        "dropout": dropout,
    }


FAMILY = Family(
    "iterdec.models.tagger.model:Tagger",
    ("dropout", "layers"),
    check_one_step,
    defaults={
        "learning_rate": 7e-3,
        "warmup": 20,
        "width": 96,
        "layers": 2,
        "dropout": 0.3,
        "unknown_rate": 0.005,
    },
    promise=_promise,
    for_pairs=_for_pairs,
    copies=True,
    thins_repeats=True,
    vocabulary=KindsVocabulary,
    longest=256,
    onnx="iterdec.shipping.tagger:WRITER",
)
