"""Public data, from the folder given as --data."""

from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.settings import OFFICIAL
from iterdec.experiments.cells import MadeFile, located
from iterdec.files.atomic import replacing
from iterdec.files.writing import write_pairs
from iterdec.tasks import built_in
from iterdec.tasks.official import read_official


def below(root: Path | None, name: str) -> Path:
    """A public file in the folder given as --data."""
    if root is None:
        raise InputError(f"{name} is not downloaded; give a folder that holds it as --data")
    return root / name


def copied(path: str, label: str = "", lines: slice = slice(None)) -> MadeFile:
    def write(out: Path, seed: int, root: Path | None) -> None:
        kept = below(root, path).read_bytes().splitlines(keepends=True)[lines]
        with replacing(out) as (file,):
            file.writelines(kept)

    return MadeFile(label + Path(path).name, write, official=True)


def official_pairs(name: str, task: str, test: str | None = None) -> MadeFile:
    """A benchmark's named test set, or else its training set, as plain pairs."""

    def write(path: Path, seed: int, root: Path | None) -> None:
        found = built_in(task)
        assert found is not None
        examples = read_official(found, str(located(found, OFFICIAL, root)), test)
        write_pairs(path, ((" ".join(one.source), " ".join(one.answer)) for one in examples))

    return MadeFile(name, write, official=True)
