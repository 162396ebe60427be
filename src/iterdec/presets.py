"""Presets as data, and how they combine with a task's defaults and a user's choices."""

from collections.abc import Mapping

from iterdec.errors import InputError, unknown_name
from iterdec.settings import MODELS, Settings
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.task import Task

Layer = Mapping[str, object]

FAMILIES: dict[str, Layer] = {
    "transformer": {"layers": 6, "feed_forward": 256, "radius": 8},
    "rnn": {"layers": 1, "width": 128},
}
"""Where a model family's defaults differ from the span model's."""

PRESETS: dict[str, Layer] = {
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
        "dropout": 0.1,
        "label_smoothing": 0.1,
    },
}

USED_BY = {
    **dict.fromkeys(("feed_forward", "heads", "radius"), ("span", "transformer")),
    **dict.fromkeys(("attention_noise", "share_layers"), ("span",)),
    **dict.fromkeys(("dropout", "label_smoothing"), ("transformer", "rnn")),
    **dict.fromkeys(("positions", "copy_decoder", "norm"), ("transformer",)),
    **dict.fromkeys(("cell", "attention", "decoder_start", "teacher_forcing"), ("rnn",)),
}
FOR_FILES = ("tokens", "feedback", "joiner")


def find_preset(name: str) -> Layer:
    if name not in PRESETS:
        raise unknown_name("preset", name, PRESETS)
    return PRESETS[name]


def resolve(task: TaskLike, preset: str, choices: Layer) -> tuple[Task, Settings]:
    """The task and its settings: the family's, the task's, the preset's, then the user's."""
    chosen = Settings().changed(find_preset(preset), choices)
    found = find_task(task, chosen)
    found.scheme(chosen.scheme)
    scheme = chosen.scheme or found.default_scheme
    published = found.paper.get(scheme, {}) if preset == "paper" else {}
    family = FAMILIES.get(chosen.model, {})
    if chosen.model != "span" and not chosen.copy_decoder:
        family = {**family, "unknown_rate": 0.0}  # It could not write a word that is hidden.
    recipe = {name: value for name, value in PRESETS[preset].items() if uses(chosen.model, name)}
    layers = (family, found.settings, recipe, published, choices, {"scheme": scheme})
    settings = Settings().changed(*layers)
    _refuse_unused(found, settings, choices)
    return found, settings


def uses(model: str, setting: str) -> bool:
    """A user's model may read any setting."""
    return model not in MODELS or model in USED_BY.get(setting, MODELS)


def _refuse_unused(task: Task, settings: Settings, choices: Layer) -> None:
    """A choice that would change nothing is a misunderstanding, and may spoil an experiment."""
    usual = Settings().changed(task.settings)
    for name in choices:
        if getattr(settings, name) == getattr(usual, name):
            continue
        if not uses(settings.model, name):
            raise InputError(
                f"{name} is a setting of --model {' or '.join(USED_BY[name])}, "
                f"not of {settings.model}; change the model or omit it"
            )
        if name == "augment" and task.augment is None:
            raise InputError(f"{task.name} has no augmentation to turn off; omit that setting")
        if name in FOR_FILES and task.kind != "file":
            raise InputError(f"{name} is a setting for data files; {task.name} has its own")
