"""How much each budget spends on a cell."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from iterdec.presets import Layer

CPU_UPDATES = {"pcfg": 7000, "cartesian": 9000, "cfq": 9000, "scan": 3000}
"""About 10 minutes on one thread, and 3 for SCAN. Every scheme of a benchmark gets the same."""

CPU_TRANSFORMER = {"layers": 2, "width": 64, "feed_forward": 128, "heads": 4}
CPU_RNN = {"layers": 1, "width": 128}
CPU_TESTING = {"valid_every": 1000, "valid_examples": 256}

SMOKE_MODEL = {"layers": 1, "width": 16, "feed_forward": 16}


@dataclass(frozen=True)
class Budget:
    """A cell's settings are `base`, its recipe, its entry's own, and `caps`, in that order."""

    seeds: int = 1
    base: Layer = field(default_factory=dict)
    recipes: Mapping[str, Layer] = field(default_factory=dict)
    caps: Layer = field(default_factory=dict)
    downloads: bool = True


BUDGETS = {
    "smoke": Budget(
        recipes={
            **dict.fromkeys(("pcfg", "cartesian", "cfq"), SMOKE_MODEL),
            "scan": {"width": 16},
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
    ),
    "cpu": Budget(
        recipes={
            name: {
                **(CPU_RNN if name == "scan" else CPU_TRANSFORMER),
                **CPU_TESTING,
                "updates": updates,
            }
            for name, updates in CPU_UPDATES.items()
        }
    ),
    "paper": Budget(seeds=3, base={"preset": "paper"}),
}
