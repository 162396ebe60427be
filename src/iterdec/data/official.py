"""A benchmark's official examples, from a download or from a user's folder."""

from pathlib import Path

from iterdec.data.downloads import fetch
from iterdec.errors import InputError
from iterdec.settings import OFFICIAL
from iterdec.steps import Example
from iterdec.tasks.task import Task


def read_official(task: Task, data: str, test: str | None) -> list[Example]:
    """The named test set, or else the training set."""
    files = task.official
    assert files is not None
    names = files.train if test is None else files.tests[test]
    if data == OFFICIAL:
        return files.read(*(fetch(files.release, name) for name in names))
    for name in names:
        if not Path(data, name).exists():
            raise InputError(
                f"{Path(data, name)}: no such file; add it, or use --data {OFFICIAL} to download it"
            )
    return files.read(*(Path(data, name) for name in names))
