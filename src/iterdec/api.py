"""The Python interface: `train`, `load` and the `Run` that they return."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal

from iterdec.data.pairs import read_examples
from iterdec.data.splits import held_out_tests
from iterdec.decoding.limits import Limits
from iterdec.decoding.loop import CHUNK_EXAMPLES, Predictor
from iterdec.decoding.trace import Trace
from iterdec.devices import describe_hardware, find_device, using_threads
from iterdec.errors import InputError, unknown_name
from iterdec.evaluation.evaluate import Evaluation, Origin, evaluate
from iterdec.models.build import build_model
from iterdec.runs.folder import RunFolder
from iterdec.settings import GENERATED, find_preset, read_config
from iterdec.steps import Tokens, tokenise
from iterdec.tasks import find_task
from iterdec.terminal import console, progress_bar
from iterdec.training import start

AnyPath = str | os.PathLike[str]


def train(
    task: str,
    out: AnyPath,
    *,
    preset: str = "fast",
    config: AnyPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: object,
) -> "Run":
    """Train a model on a task, into the folder `out`, and return it at its best checkpoint.

    `settings` are the flags of `iterdec train`, such as `seed=1` or `scheme="direct"`. They
    override the TOML file `config`, which overrides the task's defaults and the preset. With
    `resume`, the run's saved settings take the place of those two.
    """
    found, folder, log = find_task(task), RunFolder(Path(out)), console(stderr=True, quiet=quiet)
    defaults = find_preset(preset).changed(found.settings)
    changes = read_config(Path(config)) if config is not None else {}
    given = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
        if value is not None
    }
    if given.keys() & {"updates", "seconds"}:
        changes = {name: changes[name] for name in changes.keys() - {"updates", "seconds"}}
    changes |= given
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it; pass only one")
    if resume:
        start.resume(found, changes, folder, log)
    else:
        start.begin(found, defaults.changed(changes), folder, overwrite, log)
    return load(out, device=str(changes.get("device", "auto")))


def load(
    path: AnyPath,
    *,
    checkpoint: Literal["best", "last"] = "best",
    device: str = "auto",
    threads: int = 1,
) -> "Run":
    """Open a run folder. Nothing in the folder is run as code."""
    if checkpoint not in ("best", "last"):
        raise unknown_name("checkpoint", checkpoint, ["best", "last"])
    if not 1 <= threads <= 1024:
        raise InputError(f"the number of threads must be from 1 to 1,024, not {threads}")
    return Run(RunFolder(Path(path)), checkpoint, device, threads)


class Run:
    """A trained model. Get one from `train` or `load`.

    `max_steps` and `max_length` replace the default limits on one example's steps and on the
    tokens in one step.
    """

    def __init__(
        self, folder: RunFolder, checkpoint: Literal["best", "last"], device: str, threads: int
    ) -> None:
        self._folder, self._checkpoint, self._threads = folder, checkpoint, threads
        self._device = find_device(device)
        self._manifest = manifest = folder.read_manifest()
        if manifest.updates == 0 and not folder.has_checkpoint(checkpoint):
            raise InputError(
                f"{folder.path}: has no checkpoint yet; wait, or continue it with train --resume"
            )
        vocabulary = folder.read_vocabulary(manifest)
        model = build_model(manifest.settings, len(vocabulary))
        self._update = folder.read_checkpoint(checkpoint, into=model).position.updates
        self._predictor = Predictor(model.to(self._device).eval(), vocabulary, manifest.feedback)

    def __repr__(self) -> str:
        return f"<Run of {self._manifest.task} in {self.path}>"

    @property
    def path(self) -> Path:
        return self._folder.path

    def predict(
        self, sources: Iterable[str], *, max_steps: int | None = None, max_length: int | None = None
    ) -> list[str]:
        """One answer for each source; empty if the source is, or if the model did not halt."""
        tokens, limits = _tokenised(sources), Limits(max_steps, max_length)
        return [
            " ".join(trace.answer)
            for first in range(0, len(tokens), CHUNK_EXAMPLES)
            for trace in self._trace(tokens[first : first + CHUNK_EXAMPLES], limits)
        ]

    def trace(
        self, source: str, *, max_steps: int | None = None, max_length: int | None = None
    ) -> Trace:
        """The steps that the model takes on one source, their scores, and how they end."""
        return self._trace([tokenise(source)], Limits(max_steps, max_length))[0]

    def trace_all(
        self, sources: Iterable[str], *, max_steps: int | None = None, max_length: int | None = None
    ) -> list[Trace]:
        """Like `trace` for each source, but batched."""
        return self._trace(_tokenised(sources), Limits(max_steps, max_length))

    def evaluate(
        self,
        test: AnyPath | None = None,
        *,
        data: AnyPath | None = None,
        limit: int | None = None,
        max_steps: int | None = None,
        max_length: int | None = None,
    ) -> Evaluation:
        """Score the model on the file `test`, or else on its task's test sets.

        Those come from `data`: "generated" (the default), "official", or a folder of the official
        files. `limit` keeps only the first examples of each set.
        """
        if test is not None and data is not None:
            raise InputError("--test and --data both name test examples; pass only one")
        if limit is not None and limit < 1:
            raise InputError(f"the limit on examples must be at least 1, not {limit}")
        limits, task = Limits(max_steps, max_length), find_task(self._manifest.task)
        scheme = task.scheme(self._manifest.settings.scheme)
        if test is None:
            name = GENERATED if data is None else os.fspath(data)
            tests = held_out_tests(task, name)
        else:
            name, tests = os.fspath(test), {"test": read_examples(Path(test))}
        tests = {key: examples[:limit] for key, examples in tests.items()}
        trained_on = set(self._folder.read_fingerprints())
        with using_threads(self._threads), progress_bar(console(stderr=True)) as bar:
            line = bar.add_task("scoring", total=sum(map(len, tests.values())))
            advance = partial(bar.advance, line)
            results = {
                key: evaluate(self._predictor, scheme, examples, limits, trained_on, advance)
                for key, examples in tests.items()
            }
        return Evaluation(results, self._origin(name, limit))

    def _trace(self, sources: list[Tokens], limits: Limits) -> list[Trace]:
        with using_threads(self._threads):
            return self._predictor.trace(sources, limits)

    def _origin(self, test_data: str, limit: int | None) -> Origin:
        manifest, settings = self._manifest, self._manifest.settings
        return Origin(
            task=manifest.task,
            scheme=str(settings.scheme),
            model=settings.model,
            training_data=settings.data,
            training_examples=manifest.examples,
            seed=settings.seed,
            updates=manifest.updates,
            seconds=manifest.seconds,
            finished=manifest.finished,
            hardware=manifest.hardware,
            version=manifest.version,
            checkpoint=self._checkpoint,
            checkpoint_update=self._update,
            test_data=test_data,
            test_limit=limit,
            test_hardware=describe_hardware(self._device, self._threads),
        )


def _tokenised(sources: Iterable[str]) -> list[Tokens]:
    if isinstance(sources, str):
        raise InputError("expected a list of sources, not one string; put it in brackets")
    tokens = []
    for index, source in enumerate(sources):
        try:
            tokens.append(tokenise(source))
        except InputError as error:
            raise InputError(f"source {index}: {error}") from None
    return tokens
