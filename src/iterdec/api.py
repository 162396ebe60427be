"""`train` and `load`, the two ways to get a `Run`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from iterdec.errors import InputError
from iterdec.models.build import UserCode
from iterdec.presets import find_preset, resolve
from iterdec.run import Run
from iterdec.runs.folder import RunFolder
from iterdec.runs.opened import AnyPath, OpenedRun
from iterdec.settings import merged, read_config
from iterdec.tasks import TaskLike
from iterdec.terminal import console
from iterdec.training import start
from iterdec.training.team import Team


def train(
    task: TaskLike,
    out: AnyPath,
    *,
    preset: str = "fast",
    config: AnyPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: object,
) -> Run:
    """Train a model into the folder `out`, and return it at its best checkpoint.

    `task` is a built-in task's name, a data file, `file.py:name`, or a result of `make_task`.
    `settings` are the flags of `iterdec train`, such as `seed=1` or `scheme="direct"`. They
    override the TOML file `config`, which overrides the preset and the task's defaults. With
    `resume`, the run's saved settings take the place of those two. Under `torchrun`, every
    process makes the same call, and they share each batch.
    """
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it; pass only one")
    find_preset(preset)  # A resumed run has no use for it, but a wrong name is still a mistake.
    folder, team = RunFolder(Path(out)), Team.join()
    log = console(stderr=True, quiet=quiet or not team.leads)
    given = {name: value for name, value in settings.items() if value is not None}
    choices = merged(read_config(Path(config)) if config is not None else {}, given)
    code = UserCode.among(choices)
    choices = {name: _as_setting(value) for name, value in choices.items()}
    if resume:
        lead = partial(start.resume, task, choices, code, folder, log, team)
    else:
        task, resolved = resolve(task, preset, choices)
        lead = partial(start.begin, task, resolved, code, folder, overwrite, log, team)
    team.work(lead, partial(start.follow, task, code, folder, log, team))
    manifest = folder.read_manifest()
    own_task, used = task if manifest.task_kind == "python" else None, manifest.settings
    return Run(OpenedRun(out, own_task, code, device=used.device, threads=used.threads))


def load(
    path: AnyPath,
    *,
    task: TaskLike | None = None,
    model: str | Callable[..., object] | None = None,
    positions: str | Callable[..., object] | None = None,
    checkpoint: Literal["best", "last"] = "best",
    device: str = "auto",
    threads: int = 1,
) -> Run:
    """Open a run folder. Nothing that the folder names is run as code.

    So a run that needs your own `task`, `model` or `positions` must be given it again.
    """
    code = UserCode.among({"model": model, "positions": positions})
    return Run(OpenedRun(path, task, code, checkpoint, device, threads))


def _as_setting(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        return f"{value.__module__}.py:{getattr(value, '__name__', 'name')}"
    return value
