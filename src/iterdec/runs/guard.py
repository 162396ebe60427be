"""What a command's output may not replace: a run's own files, and those that it was made from."""

import os
from collections.abc import Iterable
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.notes import notes_to
from iterdec.core.plugins import file_of, names_code
from iterdec.core.steps import Example, fingerprint
from iterdec.core.terminal import console
from iterdec.files.pairs import files_read, files_written, layout_of, read_examples
from iterdec.runs.folder import CONTENTS, LOCK, SOURCES, RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks import built_in
from iterdec.tasks.official import local_files


def check_output(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over one of the command's own inputs, or over a file of any run."""
    for path in _places(out):
        if path.name.lower() in (*CONTENTS, LOCK) and _is_run(RunFolder(path.parent)):
            raise _refusal(out, f"{path.name} of the run in {path.parent}")
    if found := _replaced(out, inputs):
        raise _refusal(out, f"{found}, which this command reads")


def check_output_of_run(out: Path, run: Path, table: Path | None = None) -> None:
    """Refuse to write over a file that a run needs or was made from.

    `table` is the file that `out` will be a copy of, with answers.
    """
    folder = RunFolder(run)
    manifest = folder.read_manifest()
    if found := _replaced(out, (run / name for name in CONTENTS)):  # They may be links.
        raise _refusal(out, f"{found.name} of the run in {run}")
    inputs = _inputs(manifest)
    found = _replaced(out, inputs)
    # Release 1 kept only the training file's name, and a file may have moved with its run.
    if manifest.task_kind == "file" and not any(
        path.name == manifest.task and os.path.exists(path)  # noqa: PTH110 (Path's can raise)
        for path in inputs
    ):
        namesakes = (path for path in _places(out) if path.name == manifest.task)
        found = found or next(
            (path for path in namesakes if _was_trained_on(path, folder, manifest, table)), None
        )
    if found:
        raise _refusal(out, f"{found}, which the run in {run} was made from")


def _places(out: Path) -> list[Path]:
    """Each file that is written, both as a name in its real folder and as what it may link to."""
    return [
        place
        for path in files_written(out)
        for place in (_real(path.parent) / path.name, _real(path))
    ]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises at a loop of links.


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


def _inputs(manifest: Manifest) -> list[Path]:
    settings = manifest.settings
    code = [name for name in (settings.model, settings.positions) if names_code(name)]
    paths = [
        file_of(name) for name in (*manifest.inputs, settings.valid, settings.test, *code) if name
    ]
    # Of a folder of data, only the task's files count, so that answers can be kept beside them.
    task = built_in(manifest.task) if manifest.task_kind == "built-in" else None
    return paths + (local_files(task, settings.data) if task else [])


def _was_trained_on(path: Path, folder: RunFolder, manifest: Manifest, table: Path | None) -> bool:
    """Whether a file holds most of the run's training sources, and is no earlier output."""
    examples = _examples(path, manifest)
    if not examples:
        return False
    trained = set(folder.read_fingerprints())
    if 2 * sum(fingerprint(one.source) in trained for one in examples) < manifest.data.examples:
        return False
    # Answering the training file itself gives its examples again, with a column more.
    return not (
        table
        and _examples(table, manifest) == examples
        and table.stat().st_size < path.stat().st_size
    )


def _examples(path: Path, manifest: Manifest) -> list[Example]:
    try:
        with notes_to(console(quiet=True)):
            return read_examples(path, layout_of(manifest.settings)) if path.is_file() else []
    except (InputError, OSError):
        return []


def _refusal(out: Path, what: str) -> InputError:
    return InputError(f"{out}: would replace {what}; choose another --out")
