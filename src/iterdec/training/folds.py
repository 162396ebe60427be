"""For a run that trains on every row, the models that leave some out and so can be scored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from iterdec.core.settings import Settings
from iterdec.core.task import Task
from iterdec.models.families.family import are_few
from iterdec.tasks.groups import group_sources
from iterdec.tasks.splits import Splits, make_splits, one_for_each

FOLDS = 4
SHARE_OF_UPDATES, SHARE_OF_SECONDS = 0.4, 0.06
"""Of the run's budget, for each fold of a cross-validation."""


def count_folds(task: Task, settings: Settings) -> int:
    """Few rows are cross-validated. From more, one model that leaves out a tenth is enough."""
    is_few = isinstance(task.train, Sequence) and are_few(task.train)
    if not is_few or settings.hold_out != "none" or settings.start_from:
        return 1
    return min(FOLDS, len(group_sources(_whole(task, settings).train)))


def make_folds(task: Task, settings: Settings, count: int) -> Iterator[tuple[Settings, Splits]]:
    settings = settings.changed({"hold_out": "random", "ensemble": 1})
    if count == 1:
        yield settings, make_splits(task, settings)
        return
    budget: dict[str, object] = {
        "updates": max(round(SHARE_OF_UPDATES * (settings.updates or 0)), 1)
    }
    if settings.seconds:
        budget = {"seconds": SHARE_OF_SECONDS * settings.seconds}
    # Its only validation comes at the end, so the rows that score it choose no checkpoint.
    settings = settings.changed(budget, {"valid_every": 10**9, "valid": None, "test": None})
    whole = _whole(task, settings)
    groups = group_sources(whole.train)
    Random("folds").shuffle(groups)
    for number in range(count):
        sources = {source for group in groups[number::count] for source in group}
        held = one_for_each([one for one in whole.train if one.source in sources])
        train = [one for one in whole.train if one.source not in sources]
        yield (
            settings,
            replace(whole, train=train, valid=held, tests={"test": held}, validates_on_train=False),
        )


def _whole(task: Task, settings: Settings) -> Splits:
    """The rows to share out, which --examples and --skip-longer may make fewer than the task's."""
    return make_splits(task, settings.changed({"hold_out": "none", "valid": None, "test": None}))
