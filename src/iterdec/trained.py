"""A saved run, opened to answer and to be scored. `Run` is its public face."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.plugins import names_code
from iterdec.core.steps import Example, Tokens, between_steps
from iterdec.core.trace import Trace
from iterdec.evaluation.evaluate import Evaluation, Origin, Subject, evaluate
from iterdec.files.memory import Rows
from iterdec.loop.answers import Answer, as_answer
from iterdec.loop.calibration import Calibration
from iterdec.loop.known import KnownRows, Table
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.loop.tags import marked
from iterdec.loop.threads import check_threads
from iterdec.models.devices import describe_hardware, find_device
from iterdec.models.search.ensemble import together
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.tasks import RunTask, Selected, Selection
from iterdec.tasks import TaskLike
from iterdec.tasks.splits import first_of_each
from iterdec.training.advice import advise
from iterdec.training.networks import load_networks
from iterdec.training.own_rows import table_of_run


class Trained:
    def __init__(
        self,
        path: Path,
        task: TaskLike | None = None,
        code: UserCode = UserCode(),  # noqa: B008 (frozen)
        checkpoint: Literal["best", "last"] = "best",
        device: str = "auto",
        threads: int = 1,
    ) -> None:
        if checkpoint not in ("best", "last"):
            raise unknown_name("checkpoint", checkpoint, ["best", "last"])
        check_threads(threads)
        self.folder = folder = RunFolder(path)
        self._checkpoint, self._device = checkpoint, find_device(device, may_share=True)
        self.manifest = manifest = folder.read_manifest()
        self.settings = settings = manifest.settings
        if manifest.updates == 0 and not folder.has_checkpoint(checkpoint):
            raise InputError(
                f"{folder.path}: has no checkpoint yet; wait, or continue it with train --resume"
            )
        self.task = RunTask(folder, manifest, task)
        self._reopen = partial(
            Trained, task=task, code=code, checkpoint=checkpoint, device=device, threads=threads
        )
        # Each thread takes its own sources, unless a user's code would have to bear that.
        is_ours = not any(map(names_code, (settings.model, settings.positions)))
        apart = self._device.type == "cpu" and is_ours and between_steps(self.task.feedback)
        shares, self._threads = threads if apart else 1, threads
        members, progress = load_networks(folder, checkpoint, code, self._device, threads // shares)
        self.model, self.update = members[0], progress.updates
        if len(members) < settings.ensemble:
            warnings.warn(
                f"{folder.path}: has {len(members)} of its {settings.ensemble} models; "
                "train --resume trains the others",
                stacklevel=3,
            )
        self.predictor = Predictor(together(members), self.task.feedback, settings.notation, shares)

    def nbest(
        self, sources: Iterable[Tokens], options: Options, count: int
    ) -> Iterator[list[Trace]]:
        decode = partial(self.predictor.nbest, options=options, count=count)
        has_steps = self.manifest.data.step_counts[1] > 1
        found = self.known.nbest(sources, decode, count, has_steps)
        return ([marked(one, self.model.vocabulary) for one in traces] for traces in found)

    def describe(self, trace: Trace) -> Answer:
        return as_answer(trace, self.known, self._calibration)

    def tested(self, selection: Selection, rows: Rows | None = None) -> tuple["Trained", Selected]:
        """The examples to score on, and the model to score: a fold, if this one has seen them."""
        folds = self.folder.folds(self.manifest)
        if selection.test or selection.data or self.settings.test or not folds:
            return self, self.task.select(selection, rows)
        if not all(fold.holds_run() for fold in folds):
            path = self.folder.path
            raise InputError(f"{path}: has no test score yet; continue it with train --resume")
        first, *others = (self._reopen(fold.path) for fold in folds)
        selected = first.task.select(selection)
        how = "in a first training"
        if others:
            held = [(one, fold) for fold in (first, *others) for one in fold._held_out]
            tests = first_of_each({"test": [one for one, _ in held]}, selection.limit)
            predictors = {one.source: fold.predictor for one, fold in held}
            selected = replace(selected, tests=tests, folds=predictors)
            how = f"in turn, by {len(folds)} short trainings"
        data = f"{selected.data} {how} (the final model trained on every row)"
        return first, replace(selected, data=data)

    @cached_property
    def known(self) -> KnownRows:
        return KnownRows(self.folder.read_known() or Table(), self.settings.notation)

    @cached_property
    def subject(self) -> Subject:
        """The network alone."""
        trained_on = set(self.folder.read_fingerprints())
        return Subject(self.predictor, self.task.scheme, self.model.vocabulary, trained_on)

    def subject_for(self, selected: Selected) -> Subject:
        """Rows that were held out of the training file are never looked up in it."""
        if self.manifest.task_kind != "file":
            return self.subject
        copying = replace(self.known, table=Table())
        if selected.folds:
            return Subject(
                self.predictor, self.task.scheme, None, (), baseline=copying, folds=selected.folds
            )
        if not selected.is_given:
            return replace(self.subject, baseline=copying)
        own = self.known.table
        table = own if own.answers else table_of_run(self.folder, self.settings)
        baseline = replace(self.known, table=table) if table.answers else None
        return replace(self.subject, known=self.known, baseline=baseline)

    def advised(self, evaluation: Evaluation, shown: Callable[[str], str] = str) -> Evaluation:
        """With what to do next for this run, which may have been scored by its folds."""
        return replace(evaluation, advice=advise(self.folder, self.manifest, self.predictor, shown))

    def evaluate(self, selected: Selected, options: Options) -> Evaluation:
        manifest, settings = self.manifest, self.settings
        origin = Origin(
            task=manifest.task,
            scheme=str(settings.scheme),
            model=settings.model,
            training_data=manifest.data.name,
            training_examples=manifest.data.examples,
            augmented_examples=manifest.data.augmented,
            seed=settings.seed,
            updates=manifest.updates,
            seconds=manifest.total_seconds,
            finished=self.folder.is_finished(manifest),
            hardware=manifest.hardware,
            version=manifest.version,
            checkpoint=self._checkpoint,
            checkpoint_update=self.update,
            test_data=selected.data,
            test_limit=selected.limit,
            search=options.search,
            test_hardware=describe_hardware(self._device, self._threads),
            ensemble=settings.ensemble,
        )
        return Evaluation(evaluate(self.subject_for(selected), selected.tests, options), origin)

    @property
    def _held_out(self) -> list[Example]:
        return self.task.select(Selection()).tests["test"]

    @cached_property
    def _calibration(self) -> Calibration | None:
        return self.folder.read_calibration()
