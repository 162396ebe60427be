"""Short trainings of candidates, and which of two did better on the rows that they held out.

A trial is the first part of the training that its settings ask for, so a winner goes on from it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from iterdec.files.atomic import keeping_privacy
from iterdec.models.arithmetic import computing_on
from iterdec.models.devices import find_device
from iterdec.models.user_code import UserCode
from iterdec.runs import files
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks.groups import letters
from iterdec.training.dataset import Dataset
from iterdec.training.fit import Context, fit_inner
from iterdec.training.networks import load_networks
from iterdec.training.workers import side_by_side

Job = tuple[Dataset, Manifest]

STANDARD_ERRORS = 2
"""By how much a rival's score must lead, since the likelier candidate may only be slower."""
LOSS_SHARE, LOSS_GAP = 0.5, 0.05
"""With a score that is level, its loss must be below this share of the other's, less this."""
WORTH_A_PROCESS = 100
"""Fewer updates take less time than starting another process does."""


@dataclass(frozen=True)
class Verdict:
    updates: int
    rights: dict[str, bool]
    """For each held-out source."""
    loss: float | None
    """The mean over their answers; None for discovered steps, which those sources lack."""

    @property
    def is_unbeatable(self) -> bool:
        return all(self.rights.values()) and (self.loss or 0) * LOSS_SHARE <= LOSS_GAP

    def lead_over(self, other: "Verdict") -> float:
        """In standard errors, on the sources that only one of the two gets right."""
        gains = [right - other.rights.get(one, right) for one, right in self.rights.items()]
        return sum(gains) / math.sqrt(max(sum(map(abs, gains)), 1))

    def keeps_up_with(self, other: "Verdict") -> bool:
        return self.lead_over(other) >= 0 and (self.loss or 0) <= (other.loss or 0)

    def beats(self, other: "Verdict") -> bool:
        if self.loss is None or other.loss is None or (lead := self.lead_over(other)) < 0:
            return self.lead_over(other) >= STANDARD_ERRORS
        if lead > STANDARD_ERRORS / 2 and self.loss < other.loss:  # Two weak signs that agree.
            return True
        return lead >= STANDARD_ERRORS or self.loss < LOSS_SHARE * other.loss - LOSS_GAP


def together(verdicts: Sequence[Verdict]) -> Verdict:
    """Of the folds of one candidate."""
    rights = {source: right for one in verdicts for source, right in one.rights.items()}
    losses = [one.loss * len(one.rights) for one in verdicts if one.loss is not None]
    return Verdict(verdicts[0].updates, rights, sum(losses) / len(rights) if losses else None)


def try_out(jobs: Sequence[Job], share: float, run: RunFolder, context: Context) -> list[Verdict]:
    """Train each to this share of its budget, on the cores that are free, and judge it there."""
    folders, name = [run.make_trial(manifest) for _, manifest in jobs], f"verdict-{share:.4f}.json"
    waiting = [
        keeping_privacy(partial(_judge, *job, folder, name, context.code, share))
        for job, folder in zip(jobs, folders, strict=True)
        if name not in folder.ledger.names() or not (folder.path / name).exists()
    ]
    settings = jobs[0][1].settings
    if len(waiting) > 1 and share * (settings.updates or 0) >= WORTH_A_PROCESS:
        side_by_side(waiting[0], waiting[1:], settings.threads, remedy="train again")
    else:
        for job in waiting:
            job()
    return [files.read_json(one.path / name, Verdict) for one in folders]


def _judge(
    dataset: Dataset, manifest: Manifest, folder: RunFolder, name: str, code: UserCode, share: float
) -> None:
    """The verdict is kept, since a resumed choice finds the trial further on than it was then."""
    settings = manifest.settings.changed({"ensemble": 1, "tensorboard": False})
    fit_inner(dataset, replace(manifest, settings=settings), folder, code, share)
    loading = code, find_device(settings.device), settings.threads
    [model], progress = load_networks(folder, "last", *loading)
    validation = dataset.validation
    sources = (letters(one.source) for one in validation.examples)
    rights = dict(zip(sources, validation.answered(model)[1], strict=True))
    with computing_on(settings.threads):
        loss = validation.loss(model.network) if len(validation.steps) else None
    folder.ledger.write(
        name, files.adapter(Verdict).dump_json(Verdict(progress.updates, rights, loss))
    )
