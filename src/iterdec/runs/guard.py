"""What a command's output may not replace, and who may read it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.plugins import file_of, names_code
from iterdec.files.atomic import as_private_as, real_path
from iterdec.files.pairs import files_read, files_written
from iterdec.runs.folder import CONTENTS, LOCK, SOURCES, VOCABULARY, RunFolder
from iterdec.runs.ledger import LEDGER
from iterdec.runs.records import Manifest
from iterdec.tasks import built_in
from iterdec.tasks.official import local_files


@contextmanager
def guarding(out: Path, inputs: Iterable[Path], runs: Iterable[Path] = ()) -> Iterator[None]:
    """Let a command write `out`, as private as the files and the runs that it reads.

    It may replace none of those, no file of any run, and none that these runs were made from.
    """
    inputs, runs = [file for path in inputs for file in files_read(path)], list(runs)
    for path in _places(out):
        if path.name.lower() in (*CONTENTS, LOCK, LEDGER) and _is_run(RunFolder(path.parent)):
            raise _refusal(out, f"{path.name} of the run in {path.parent}")
    if found := _replaced(out, inputs):
        raise _refusal(out, f"{found}, which this command reads")
    for run in runs:
        if found := _replaced(out, (run / name for name in CONTENTS)):  # They may be links.
            raise _refusal(out, f"{found.name} of the run in {run}")
        for manifest in _lineage(RunFolder(run)):
            if found := _replaced(out, _inputs(manifest, out)):
                raise _refusal(out, f"{found}, which the run in {run} was made from")
    with as_private_as(inputs + [run / VOCABULARY for run in runs]):
        yield


def _lineage(folder: RunFolder) -> list[Manifest]:
    """A run, the run that it started from, and so on, as far as they are still there."""
    found = [folder.read_manifest()]
    with suppress(InputError):
        while (older := found[-1].settings.start_from) is not None:
            if (manifest := RunFolder(Path(older)).read_manifest()) in found:
                break
            found.append(manifest)
    return found


def _inputs(manifest: Manifest, out: Path) -> list[Path]:
    settings = manifest.settings
    code = [name for name in (settings.model, settings.positions) if names_code(name)]
    paths = [
        file_of(name) for name in (*manifest.inputs, settings.valid, settings.test, *code) if name
    ]
    # A file may have moved with its run, and format 1 kept only the training file's name.
    names = {path.name for path in paths}.union([manifest.task] * (manifest.task_kind == "file"))
    moved = names - {path.name for path in paths if os.path.lexists(path)}
    paths += [path for path in _places(out) if path.name in moved]
    # Of a folder of data, only the task's files count, so that answers can be kept beside them.
    task = built_in(manifest.task) if manifest.task_kind == "built-in" else None
    return paths + (local_files(task, settings.data) if task else [])


def _places(out: Path) -> list[Path]:
    """Each file that is written, both as a name in its real folder and as what it may link to."""
    return [
        place
        for path in files_written(out)
        for place in (real_path(path.parent) / path.name, real_path(path))
    ]


def _replaced(out: Path, paths: Iterable[Path]) -> Path | None:
    """One of these files, or of their parallel partners, that `out` names under any spelling."""
    places = _places(out)
    files = (file for path in paths for file in files_read(path))
    return next((file for file in files if any(_same(file, place) for place in places)), None)


def _same(one: Path, other: Path) -> bool:
    try:
        return one.is_file() and one.samefile(other)
    except (OSError, ValueError):
        return False


def _is_run(folder: RunFolder) -> bool:
    """A damaged run counts, and a folder in which some other file is called run.json does not."""
    try:
        folder.read_manifest()
    except InputError:
        return os.path.exists(folder.path / SOURCES)  # noqa: PTH110 (Path's can raise)
    return True


def _refusal(out: Path, what: str) -> InputError:
    return InputError(f"{out}: would replace {what}; choose another --out")
