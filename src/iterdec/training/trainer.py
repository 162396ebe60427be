"""The training loop: update, validate, save."""

import math
import time
from dataclasses import replace
from random import Random

import torch
from rich.console import Console
from torch import Tensor

from iterdec.core.errors import TrainingError, is_out_of_memory
from iterdec.core.settings import Settings
from iterdec.core.terminal import progress as progress_line
from iterdec.models.batching import EncodedStep, by_length, training_batches
from iterdec.models.devices import find_device
from iterdec.models.interface import Model
from iterdec.models.redrawing import redrawn
from iterdec.runs.folder import CheckpointName, RunFolder
from iterdec.runs.records import Manifest, Metrics, Progress
from iterdec.training.average import Average
from iterdec.training.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from iterdec.training.dataset import Dataset
from iterdec.training.ending import beats, is_level_with, share_spent, stalled_at
from iterdec.training.optimiser import Optimiser, cooling, learning_rate
from iterdec.training.outliers import memory_remedy
from iterdec.training.processes import ProcessGroup
from iterdec.training.signals import deferred_signals
from iterdec.training.tensorboard import write_events

PART_TOKENS = {"cpu": 4096, "cuda": 32_768}
"""A GPU spends more on starting each operation than on padding."""


def parts_of(
    steps: list[EncodedStep], settings: Settings, device: str = "cpu"
) -> list[list[EncodedStep]]:
    """The same gradient comes with far less padding from parts of similar length."""
    if not settings.batch_steps:
        return [steps] if steps else []
    sizes = [len(step.input) + len(step.output) for step in steps]
    parts = by_length(range(len(steps)), sizes, PART_TOKENS[device])
    return [[steps[index] for index in part] for part in parts]


class Trainer:
    """Takes the run in a folder from its last checkpoint, if it has one, to its budget's end."""

    def __init__(
        self,
        folder: RunFolder,
        manifest: Manifest,
        dataset: Dataset,
        model: Model,
        log: Console,
        group: ProcessGroup,
    ) -> None:
        self.home, self.manifest, self.dataset, self.log = folder, manifest, dataset, log
        self.folder = folder = folder.in_training
        self.settings, self.group = manifest.seeded, group
        self.device = find_device(self.settings.device)
        self.model = model.to(self.device)
        group.share_weights(model)
        self.optimiser = Optimiser(model, self.settings, group)
        self.average = Average(model, span) if (span := self.settings.average) else None
        self.answering = self.average.model if self.average else model
        self.progress = Progress()
        self.history: list[Metrics] = []
        self.best: Metrics | None = None
        if folder.has_checkpoint("last"):
            checkpoint = read_checkpoint(folder, "last", into=self.answering)
            if self.average:
                model.load_state_dict(checkpoint.live)
            self.optimiser.restore(checkpoint.optimiser)
            self.progress = checkpoint.progress
            # A kill between two writes can leave metrics that are ahead of the checkpoint.
            self.history = [m for m in folder.read_metrics() if m.update <= self.progress.updates]
        if folder.has_checkpoint("best"):
            self.best = read_checkpoint(folder, "best").progress.metrics

    @property
    def spent(self) -> float:
        return share_spent(self.settings, self.progress, self.history)

    def train(self, until: float = 1) -> None:
        """`until` is the share of the budget at which to save and stop."""
        try:
            self._train(until)
        except FloatingPointError:
            remedy = "Train again with a lower --learning-rate"
            raise self._failure("diverged", remedy) from None
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            remedy = memory_remedy(self.dataset.splits, self.settings)
            raise self._failure("ran out of memory", remedy) from None

    def _train(self, until: float) -> None:
        settings, progress, steps = self.settings, self.progress, self.dataset.steps
        batches = training_batches(steps, settings, skip=progress.updates)
        if settings.redraw:
            kept = {tuple(steps.vocabulary.encode(one, {})) for one in self.dataset.task.exceptions}
            batches = redrawn(batches, steps, kept, settings, progress.updates)
        began = time.perf_counter() - progress.seconds
        with (
            deferred_signals() as interrupted,
            progress_line(self.log, "training", total=1) as show,
            torch.random.fork_rng([self.device] if self.device.type == "cuda" else []),
        ):
            stopping = 0.0
            while self.spent < until and not stopping:
                stalled = stalled_at(settings, progress, self.history)
                if not progress.decaying and (stalled or cooling(settings, self.spent) < 1):
                    self.group.by_leader(lambda: self._write("plateau"))
                    progress.decaying = True
                    if settings.cooldown:
                        self.log.print("cooling down: the learning rate now falls to zero")
                progress.stalled = stalled
                loss = self._update(next(batches))
                # All go by the leader's clock, and stop together if any is told to.
                seconds = (time.perf_counter() - began) * self.group.leads
                progress.seconds, stopping = self.group.total(seconds, interrupted())
                text = f"update {progress.updates:,}  loss {loss:.4f}"
                show(completed=self.spent, description=text)
                if progress.updates % settings.valid_every == 0 or self.spent >= 1:
                    self.group.by_leader(self._validate)
                    self.history = self.group.from_leader(self.history)
                    if self.spent < 1:
                        self.group.by_leader(self._save)
            self.group.by_leader(self._save)
            if self.spent >= 1 > settings.spent(progress.updates, progress.seconds):
                ending = "cooled down and stopped" if settings.cooldown else "stopped"
                self.log.print(f"{ending}, since validation brought no more gain")
            if self.spent < 1:
                self.log.print(f"saved at update {progress.updates:,}; continue with --resume")
            [stopping] = self.group.total(interrupted())
        if stopping:  # Another process got the signal.
            raise KeyboardInterrupt

    def _update(self, batch: list[EncodedStep]) -> float:
        settings, progress = self.settings, self.progress
        # Seeded afresh, so that a checkpoint need not hold the generator's state.
        seed = Random(f"{settings.seed} {progress.updates}").getrandbits(63) + self.group.rank
        # `torch.manual_seed` would record a stack trace for each kind of device that is not in use.
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        share = batch[self.group.rank :: self.group.size]
        parts = parts_of(share, settings, self.device.type)
        losses = (self._loss(part) / len(batch) for part in parts)
        loss = self.optimiser.update(losses, learning_rate(settings, progress.updates, self.spent))
        progress.updates += 1
        if self.average:
            self.average.update(progress.updates)
        progress.loss_sum += loss
        progress.loss_count += 1
        progress.metrics = None
        return loss

    def _loss(self, steps: list[EncodedStep]) -> Tensor:
        rough = self.settings.precision == "bfloat16"
        # Some versions of torch would reuse a cast made without gradients, as in alignment.
        with torch.autocast(self.device.type, torch.bfloat16, rough, cache_enabled=False):
            return self.model.loss(steps).sum()

    def _validate(self) -> None:
        progress, validation = self.progress, self.dataset.validation
        loss = validation.loss(self.answering.eval())
        if not math.isfinite(loss):
            raise FloatingPointError
        metrics = progress.metrics = Metrics(
            update=progress.updates,
            seconds=round(progress.seconds, 2),
            train_loss=progress.loss_sum / progress.loss_count,
            valid_loss=loss,
            valid_exact_match=validation.exact_match(self.answering, self.settings.threads),
        )
        self.model.train()
        progress.loss_sum, progress.loss_count = 0, 0
        self.history.append(metrics)
        if self.settings.tensorboard:
            write_events(self.folder, metrics)
        improved = beats(metrics, self.best, self.settings)
        if self.settings.cooldown and progress.decaying:  # Else a lucky example would undo it.
            rivals = [*self.history, self.best or metrics]  # A rewind cuts the history alone.
            improved |= is_level_with(metrics, rivals, len(validation.examples))
        if improved:
            self.best = metrics
            self._write("best")
        its_loss = f", loss {loss:.2e}" if len(validation.steps) else ""
        self.log.print(
            f"update {metrics.update:>6,}  {metrics.seconds:4.0f} s  loss {metrics.train_loss:.2e}"
            f"  validation {metrics.valid_exact_match:7.2%}{its_loss}{'  best' * improved}"
        )

    def _save(self) -> None:
        """Each write leaves a folder that resumes, whichever of them a kill cuts short."""
        if self.best is None:  # Stopped before any validation, and should still predict.
            self._write("best")
        self.folder.write_metrics(self.history)
        self._write("last")
        updates, seconds = self.progress.updates, round(self.progress.seconds, 2)
        self.folder.write_manifest(
            replace(self.manifest, updates=updates, seconds=seconds, finished=self.spent >= 1)
        )
        if self.folder != self.home:
            self.home.take_successor()
            self.folder = self.home

    def _write(self, name: CheckpointName) -> None:
        checkpoint = Checkpoint(self.progress, self.answering.state_dict(), {})
        if name != "best":
            live = self.model.state_dict() if self.average else {}
            checkpoint = replace(checkpoint, optimiser=self.optimiser.state, live=live)
        write_checkpoint(self.folder, name, checkpoint)

    def _failure(self, problem: str, remedy: str) -> TrainingError:
        saved = self.folder.has_checkpoint("last")
        kept = "keeps its last good checkpoint" if saved else "has no checkpoint yet"
        if self.folder != self.home:
            kept = "keeps the run that it held"
        return TrainingError(
            f"training {problem} after update {self.progress.updates:,}; "
            f"{self.home.path} {kept}. {remedy}"
        )
