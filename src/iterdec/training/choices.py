"""How a user's choices combine with a preset and the defaults of a task and a model."""

from iterdec.core.errors import InputError
from iterdec.core.settings import Layer, Settings
from iterdec.core.task import Task
from iterdec.models.families import family_of, readers_of, uses
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.presets import PRESETS, find_preset

FOR_FILES = ("tokens", "feedback", "joiner")


def resolve(task: TaskLike, preset: str, choices: Layer) -> tuple[Task, Settings]:
    """The task and its settings: the family's, the task's, the preset's, then the user's."""
    chosen = Settings().changed(find_preset(preset), choices)
    family, found = family_of(chosen), find_task(task, chosen)
    found.scheme(chosen.scheme)
    scheme = chosen.scheme or found.default_scheme
    published = found.paper.get(scheme, {}) if preset == "paper" else {}
    defaults = dict(family.defaults if family else {})
    if not ((family and family.copies) or chosen.copy_decoder):
        defaults["unknown_rate"] = 0.0  # It could not write a word that is hidden.
    recipe = {name: value for name, value in PRESETS[preset].items() if uses(chosen.model, name)}
    layers = (defaults, found.settings, recipe, published, choices, {"scheme": scheme})
    settings = Settings().changed(*layers)
    _refuse_unused(found, settings, choices)
    return found, settings


def _refuse_unused(task: Task, settings: Settings, choices: Layer) -> None:
    """A choice that would change nothing is a misunderstanding, and may spoil an experiment."""
    usual = Settings().changed(task.settings)
    for name in choices:
        if getattr(settings, name) == getattr(usual, name):
            continue
        if not uses(settings.model, name):
            raise InputError(
                f"{name} is a setting of --model {' or '.join(readers_of(name))}, "
                f"not of {settings.model}; change the model or omit it"
            )
        if name == "augment" and task.augment is None:
            raise InputError(f"{task.name} has no augmentation to turn off; omit that setting")
        if name in FOR_FILES and task.kind != "file":
            raise InputError(f"{name} is a setting for data files; {task.name} has its own")
