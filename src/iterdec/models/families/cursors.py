"""The cursors, which suit made-up strings over a few tokens, and not a language's words."""

from iterdec.core.settings import Overrides, Settings
from iterdec.models.families.family import Family, Pairs, allows_one_step, check_one_step

LEAST_ROWS = 200
ROWS_A_ROUND = UPDATES_A_ROUND = 50


def _promise(pairs: Pairs) -> float:
    """Natural text has exceptions that no program covers."""
    settings = pairs.settings
    is_allowed = allows_one_step(settings) and settings.precision == "float32"
    if len(pairs.kept) < LEAST_ROWS or settings.feature_column or not is_allowed:
        return 0
    return 0.1 * (pairs.is_formal and len({len(one.source) for one in pairs.kept}) > 2)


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
