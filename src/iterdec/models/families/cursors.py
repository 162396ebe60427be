"""The cursors, which suit made-up strings over a few tokens, and not a language's words."""

from collections import Counter

from iterdec.core.settings import Overrides, Settings
from iterdec.models.families.family import Family, Pairs, allows_one_step, check_one_step

LEAST_ROWS, LOOKED_AT, MOST_WORDS = 200, 2000, 60
RARE, MOST_RARE = 0.25, 0.05
"""Below this share of the usual count a token is rare, and at most this share of tokens may be."""
ROWS_A_ROUND = UPDATES_A_ROUND = 50


def _promise(pairs: Pairs) -> float:
    """Natural text has a long tail of rare tokens, as it has exceptions that no program covers."""
    rows = pairs.kept[:: len(pairs.kept) // LOOKED_AT + 1]
    settings = pairs.settings
    is_allowed = allows_one_step(settings) and settings.precision == "float32"
    if len(rows) < LEAST_ROWS or settings.feature_column or not is_allowed:
        return 0
    counts = Counter(word for one in rows for word in one.source)
    holders = Counter(word for one in rows for word in set(one.source))
    usual = sorted(counts.values())[len(counts) * 3 // 4] if counts else 0
    # An operator is rare beside its digits but is in many rows, and a slip is in hardly any.
    tail = sum(2 < holders[w] < len(rows) / 8 and n < RARE * usual for w, n in counts.items())
    words = max(len(counts), len({word for one in rows for word in one.answer}))
    is_formal = words <= MOST_WORDS and tail <= MOST_RARE * len(counts)
    return 0.1 * (is_formal and len({len(one.source) for one in rows}) > 2)


def _for_pairs(pairs: Pairs) -> Overrides:
    """The search is as short as a network's training would be, on few rows or a small budget."""
    updates = pairs.settings.updates if pairs.has_budget else None
    most = len(pairs.kept) // ROWS_A_ROUND, (updates or 10**9) // UPDATES_A_ROUND
    return {"scheme": "direct", "rounds": max(min(*most, Settings().rounds), 1)}


FAMILY = Family(
    "iterdec.models.cursors.model:Cursors",
    ("rounds",),
    check_one_step,
    defaults={"updates": 1, "valid_every": 1, "patience": 1, "unknown_rate": 0.0},
    promise=_promise,
    for_pairs=_for_pairs,
    copies=True,
    is_searched=True,
    onnx="iterdec.shipping.cursors:WRITER",
)
