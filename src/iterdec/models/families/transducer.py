"""The transducer, which moves a cursor over the source as it writes."""

from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from statistics import fmean

from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Overrides
from iterdec.core.steps import Example, Tokens, is_tag
from iterdec.models.families.family import Family, Pairs, check_float32

MOST_TOKENS, MOST_WORDS = 128, 1500
"""Past either, another model is the better use of the time."""
SHORT_ROWS = 16
"""Up to this many words a row, it is quick enough to try where another model is likelier."""
TOO_FEW_FOR_SPANS = 50
SPELLED_OUT = 2 / 3
"""With this share of single letters, the words may be a language's, with spaces put in."""
CIPHER = 0.7
SMALL, LARGE = 300, 3000
BY_ROWS = {
    20_000: (64, 96, 0.1, 0.2),
    LARGE: (32, 80, 0.25, 0.2),
    SMALL: (24, 80, 0.4, 0.5),
    0: (16, 64, 0.4, 0.8),
}
"""From so many rows: the rows in a batch, the width, the dropout and the share to redraw."""
SEEN, MOST_ROWS = 1600, 500_000
"""From a large file, training sees this many rows times the square root of their number."""


def _promise(pairs: Pairs) -> float:
    rows, notation = pairs.kept, pairs.settings.notation
    if (
        max(one.length for one in rows) > MOST_TOKENS
        or len({word for one in rows for word in _sides(one)}) > MOST_WORDS
        or pairs.settings.precision != "float32"
    ):
        return 0
    by_characters = "characters" in (notation.source, notation.answer)
    if by_characters or notation.columns > 1 or len(pairs.examples) < TOO_FEW_FOR_SPANS:
        return 0.8
    if fmean(one.length for one in rows) > SHORT_ROWS:
        return 0
    letters = fmean(len(word) == 1 and word.isalpha() for one in rows for word in _sides(one))
    return 0.8 if letters > SPELLED_OUT and not pairs.is_formal else 0.2


def _sides(row: Example) -> Tokens:
    return row.source + row.answer


def _for_pairs(pairs: Pairs) -> Overrides:
    """The fewer the rows, the sooner it is done, and the more it needs made-up ones."""
    rows = len(pairs.kept)
    size = fmean(max(len(one.source), len(one.answer) + 1) for one in pairs.kept)
    batch, width, dropout, redraw = _sized_for(rows)
    if pairs.settings.feature_column:  # Many forms of few lemmas are soon learned by heart.
        lemmas = len({tuple(filterfalse(is_tag, one.source)) for one in pairs.kept})
        _, _, dropout, redraw = _sized_for(min(rows, max(lemmas, SMALL)))
    updates = min(max(round(100 * rows**0.5), 500), 4000)
    if rows >= LARGE:
        updates = max(updates, round(SEEN * min(rows, MOST_ROWS) ** 0.5 / batch))
    updates = updates // 100 * 100
    chosen: dict[str, object] = {
        "updates": updates,
        "valid_every": max(100, updates // 1500 * 100),
        "patience": 6,
        "average": min(updates // 8, 300),
        "batch_tokens": round(batch * size),
        "width": width,
        "dropout": dropout,
        "redraw": redraw,
    }
    if pairs.transcribes:
        chosen |= {"unknown_rate": 0.02, "dropout": dropout * 1.25}
    if rows >= LARGE:
        chosen["cooldown"] = 0.4
    return chosen | ({"lockstep": True} if _is_cipher(pairs.kept) else {})


def _sized_for(rows: int) -> tuple[int, int, float, float]:
    return next(one for least, one in BY_ROWS.items() if rows >= least)


def _is_cipher(rows: Sequence[Example]) -> bool:
    """Whether most tokens are replaced where they stand, and in the same way each time."""
    if any(len(one.source) != len(one.answer) for one in rows):
        return False
    counts = Counter(pair for one in rows for pair in zip(one.source, one.answer, strict=True))
    # A token's first use shows nothing.
    usual = {read: (written, count - 1) for (read, written), count in counts.most_common()[::-1]}
    replaced = sum(count for read, (one, count) in usual.items() if read.lower() != one.lower())
    return replaced > CIPHER * (counts.total() - len(usual))


FAMILY = Family(
    "iterdec.models.transducer.model:Transducer",
    ("dropout", "lockstep"),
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
    promise=_promise,
    for_pairs=_for_pairs,
    copies=True,
    vocabulary=KindsVocabulary,
    longest=256,
    onnx="iterdec.shipping.transducer:WRITER",
)
