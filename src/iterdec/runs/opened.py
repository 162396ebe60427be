"""A run folder, opened: its model, its task, and the test sets that it can be scored on."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from iterdec.data.official import read_for
from iterdec.data.pairs import layout_of
from iterdec.data.splits import Tests, choose_tests, describe_data, named_tests
from iterdec.decoding.loop import Predictor
from iterdec.decoding.options import DecodingOptions, limits_and_search
from iterdec.decoding.trace import Trace
from iterdec.devices import find_device, using_cpu
from iterdec.errors import InputError, unknown_name
from iterdec.models.build import UserCode, build_model
from iterdec.runs.folder import RunFolder
from iterdec.steps import Scheme, Tokens
from iterdec.tasks import TaskLike, built_in, find_task
from iterdec.tasks.files import file_schemes
from iterdec.tasks.task import Task

AnyPath = str | os.PathLike[str]


class OpenedRun:
    def __init__(
        self,
        path: AnyPath,
        task: TaskLike | None,
        code: UserCode,
        checkpoint: Literal["best", "last"] = "best",
        device: str = "auto",
        threads: int = 1,
    ) -> None:
        if checkpoint not in ("best", "last"):
            raise unknown_name("checkpoint", checkpoint, ["best", "last"])
        if not 1 <= threads <= 1024:
            raise InputError(f"the number of threads must be from 1 to 1,024, not {threads}")
        self.folder = folder = RunFolder(Path(path))
        self.checkpoint, self.device, self.threads = checkpoint, find_device(device), threads
        self.manifest = manifest = folder.read_manifest()
        self.settings = settings = manifest.settings
        if manifest.updates == 0 and not folder.has_checkpoint(checkpoint):
            raise InputError(
                f"{folder.path}: has no checkpoint yet; wait, or continue it with train --resume"
            )
        self._task = self._find_task(task)
        feedback = manifest.feedback or self._needed_task().scheme(settings.scheme).feedback
        vocabulary = folder.read_vocabulary(manifest)
        model = build_model(settings, len(vocabulary), code)
        self.update = folder.read_checkpoint(checkpoint, into=model).position.updates
        self.predictor = Predictor(model.to(self.device).eval(), vocabulary, feedback)

    @property
    def scheme(self) -> Scheme | None:
        """What gives gold steps, for diagnosis. Without the task's code, only a file can."""
        if self._task is not None:
            return self._task.scheme(self.settings.scheme)
        return file_schemes(self.predictor.feedback).get(str(self.settings.scheme))

    def decode(
        self, sources: Iterable[Tokens | None], count: int, options: DecodingOptions
    ) -> Iterator[list[Trace]]:
        """`Predictor.nbest`, on this run's threads."""
        with using_cpu(self.threads):
            yield from self.predictor.nbest(sources, *limits_and_search(options), count)

    def tests(
        self,
        test: AnyPath | None = None,
        data: AnyPath | None = None,
        limit: int | None = None,
        source_column: str | None = None,
        target_column: str | None = None,
        names: Sequence[str] = (),
    ) -> tuple[str, Tests]:
        """Where the test sets come from, and their examples."""
        if test is not None and data is not None:
            raise InputError("--test and --data both name test examples; pass only one")
        if test is None and (source_column or target_column):
            raise InputError("the column flags are for a file; name one with --test, or omit them")
        if limit is not None and limit < 1:
            raise InputError(f"the limit on examples must be at least 1, not {limit}")
        if test is not None:
            layout = replace(
                layout_of(self.settings),
                source_column=source_column or self.settings.source_column,
                target_column=target_column or self.settings.target_column,
            )
            if self.manifest.task_kind != "file":
                layout = replace(layout, feedback=self.predictor.feedback)
            examples = read_for(self._task, self.settings.scheme, Path(test), layout)
            name, tests = os.fspath(test), {"test": examples}
        elif data is None and self.manifest.keeps_tests:
            name = self.settings.test or f"held out of {self.manifest.task}"
            tests = self.folder.read_tests()
        else:
            task, folder = self._needed_task(), None if data is None else os.fspath(data)
            if folder is None and task.train is None:  # The files that it was trained beside.
                folder = self.settings.data
            name, tests = describe_data(task, folder), named_tests(task, folder, names)
        return name, {key: found[:limit] for key, found in choose_tests(tests, names).items()}

    def _find_task(self, given: TaskLike | None) -> Task | None:
        kind = self.manifest.task_kind
        if kind != "python":
            if given is not None:
                raise InputError(f"{self.folder.path}: needs no task's code; omit --task")
            return built_in(self.manifest.task) if kind == "built-in" else None
        task = None if given is None else find_task(given, self.settings)
        if task is not None and (task.kind, task.name) != (kind, self.manifest.task):
            raise InputError(
                f"{self.folder.path}: a run of {self.manifest.task}, not of {task.name}"
            )
        return task

    def _needed_task(self) -> Task:
        if self._task is not None:
            return self._task
        if self.manifest.task_kind == "python":
            remedy = "needs its task's code; pass it with --task FILE.py:NAME"
        else:
            remedy = f"{self.manifest.task} is no built-in task; name a file with --test"
        raise InputError(f"{self.folder.path}: {remedy}")
