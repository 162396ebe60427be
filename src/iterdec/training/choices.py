"""How a user's choices combine with a preset and the defaults of a task and a model."""

from iterdec.core.errors import InputError
from iterdec.core.settings import Layer, Settings, merged
from iterdec.core.task import Task
from iterdec.models.families import family_of, readers_of, uses
from iterdec.tasks import TaskLike, find_task
from iterdec.tasks.presets import PRESETS, find_preset
from iterdec.tasks.tokens import tokens_for
from iterdec.training.recipes import recipe
from iterdec.training.unseen import PRIVATE_SOURCES

FOR_FILES = ("tokens", "target_tokens", "feature_column", "feedback", "joiner")


def resolve(task: TaskLike, preset: str, choices: Layer) -> tuple[Task, Settings]:
    """The task and its settings: the family's, the task's, the preset's, then the user's."""
    chosen = Settings().changed(find_preset(preset), choices)
    family_of(chosen)
    found = find_task(task, chosen)
    found.scheme(chosen.scheme)
    if "tokens" not in choices and (units := tokens_for(found, chosen)):
        choices = merged(choices, units)
        found = find_task(task, chosen.changed(units))
    return found, settings_for(found, preset, choices)


def settings_for(task: Task, preset: str, choices: Layer) -> Settings:
    settings = _layered(task, preset, choices)
    if task.pairs and (settings.scheme, preset, settings.start_from) == ("direct", "fast", None):
        settings = _layered(task, preset, merged(recipe(task.pairs, settings, choices), choices))
    if settings.start_from is None:  # Otherwise most of the choices are those of the old run.
        refuse_unused(task, settings, choices)
    return settings


def _layered(task: Task, preset: str, choices: Layer) -> Settings:
    chosen = Settings().changed(find_preset(preset), choices)
    family, scheme = family_of(chosen), chosen.scheme or task.default_scheme
    published = task.paper.get(scheme, {}) if preset == "paper" else {}
    defaults = dict(family.defaults if family else {})
    if not ((family and family.copies) or chosen.copy_decoder):
        defaults["unknown_rate"] = 0.0  # It could not write a word that is hidden.
    usual = {name: value for name, value in PRESETS[preset].items() if uses(chosen.model, name)}
    if not chosen.augment:
        usual["redraw"] = 0.0
    settings = Settings().changed(
        defaults, task.settings, usual, published, choices, {"scheme": scheme}
    )
    if task.kind == "file" and settings.tokens == "words" and settings.unknown_rate:
        return settings.changed({"min_sources": choices.get("min_sources", PRIVATE_SOURCES)})
    return settings


def refuse_unused(task: Task, settings: Settings, choices: Layer) -> None:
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
        if name == "augment" and task.augment is None and task.kind != "file":
            raise InputError(f"{task.name} has no augmentation to turn off; omit that setting")
        if name == "min_sources" and not settings.unknown_rate:
            raise InputError("min_sources needs a model that copies, and an unknown_rate above 0")
        if name in FOR_FILES and task.kind != "file":
            raise InputError(f"{name} is a setting for data files; {task.name} has its own")
    if settings.cooldown and settings.schedule == "linear":
        raise InputError("linear falls by itself; a cooldown needs --schedule flat or inverse-sqrt")
    if settings.notation.source_columns > 1 and task.kind != "file":
        raise InputError(f"{task.name} has one source; give --source-column once")
    if settings.scheme == "steps" and settings.notation.source != settings.notation.answer:
        raise InputError("a trace's outputs become inputs, so both need the same tokens")
