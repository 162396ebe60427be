"""The settings that a run starts from."""

from iterdec.core.errors import unknown_name
from iterdec.core.settings import Overrides

PRESETS: dict[str, Overrides] = {
    "fast": {},
    "paper": {
        "model": "transformer",
        "updates": 30_000,
        "valid_every": 1000,
        "batch_steps": 256,
        "optimiser": "adam",
        "schedule": "inverse-sqrt",
        "warmup": 4000,
        "learning_rate": 0.0625 / 4000**0.5,
        "weight_decay": 0.0,
        "clip": 0.0,
        "unknown_rate": 0.0,
        "redraw": 0.0,
        "average": None,
        "dropout": 0.1,
        "label_smoothing": 0.1,
    },
}


def find_preset(name: str) -> Overrides:
    if name not in PRESETS:
        raise unknown_name("preset", name, PRESETS)
    return PRESETS[name]
