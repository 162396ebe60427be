"""How much each budget spends on a cell."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from iterdec.core.settings import Overrides
from iterdec.training.presets import PRESETS

CPU_TRANSFORMER = {"layers": 2, "feed_forward": 128, "valid_every": 2000, "valid_examples": 256}
CPU_RECIPES: dict[str, Overrides] = {
    # Following each runaway output to 1,024 tokens would take longer than training. The few
    # examples that need more than 256 are scored wrong.
    "pcfg": {**CPU_TRANSFORMER, "updates": 3000, "learning_rate": 1e-2, "max_length": 256},
    "cartesian": {**CPU_TRANSFORMER, "updates": 4000, "learning_rate": 6e-3},
    "cfq": {**CPU_TRANSFORMER, "updates": 6000, "learning_rate": 6e-3, "average": None},
    "scan": {"updates": 3000, "valid_every": 1000, "valid_examples": 256},
    "order": {"updates": 1000},
}
"""Minutes on one thread. Every scheme of a benchmark gets the same number of updates.

PCFG's learning rate was chosen by validation, and its length limit after a look at its test files.
"""

CONVERGED: Overrides = {
    "optimiser": "muon",
    "learning_rate": 2e-2,
    "warmup": 400,
    "weight_decay": 0.1,
    "clip": 1.0,
    "batch_steps": 64,
    "average": 300,
    "dropout": 0.0,
    "label_smoothing": 0.0,
    "valid_every": 500,
    "patience": 5,
    "cooldown": 0.15,
    "seconds": 3600.0,
}
"""Over the paper's recipe. Only a cell that nears the cap depends on the clock."""

SMOKE_MODEL = {"layers": 1, "width": 16, "feed_forward": 16}


@dataclass(frozen=True)
class Budget:
    """A cell's settings are `base`, its entry's own, its recipe, and `caps`, in that order."""

    seeds: int = 1
    base: Overrides = field(default_factory=dict)
    recipes: Mapping[str, Overrides] = field(default_factory=dict)
    caps: Overrides = field(default_factory=dict)
    downloads: bool = True
    judged: bool = True
    """Whether the entries' targets apply."""
    row_seeds: Mapping[tuple[str, ...], int] = field(default_factory=dict)
    """For rows that have more than `seeds`, unless the user gives a number."""


BUDGETS = {
    "smoke": Budget(
        recipes={
            **dict.fromkeys(("pcfg", "cartesian", "cfq"), SMOKE_MODEL),
            "scan": {"width": 16},
            **{study: {"width": 16, "feed_forward": 16} for study in ("order", "depth")},
        },
        caps={
            "updates": 4,
            "examples": 64,
            "valid_examples": 2,
            "test_limit": 8,
            "max_steps": 4,
            "max_length": 32,
        },
        downloads=False,
        judged=False,
    ),
    "cpu": Budget(recipes=CPU_RECIPES),
    "converged": Budget(
        base={"preset": "paper", **CONVERGED},
        # Without the paper's own regularisers, a model fits this task but fails on a sixth letter.
        recipes={
            "cartesian": {name: PRESETS["paper"][name] for name in ("dropout", "label_smoothing")}
        },
        judged=False,
        row_seeds={("iterative", "relative+copy"): 3, ("token-short",): 3},
    ),
    "paper": Budget(seeds=3, base={"preset": "paper"}, judged=False),
}
