"""A benchmark's official examples, from a download or from a user's folder."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pooch

from iterdec.core.cache import own_folder
from iterdec.core.errors import InputError
from iterdec.core.settings import GENERATED, OFFICIAL
from iterdec.core.steps import Example
from iterdec.core.task import ANYWHERE, DISCOVERED, OfficialFiles, Task
from iterdec.core.terminal import tell
from iterdec.files.atomic import replacing
from iterdec.files.pairs import Layout, read_examples
from iterdec.files.spacing import Spacing
from iterdec.files.text import open_binary
from iterdec.tasks.downloads import cache_folder, fetch


def read_official(task: Task, data: str, test: str | None) -> list[Example]:
    """The named test set, or else the training set."""
    files = task.official
    assert files is not None
    return read_group(files, files.train if test is None else files.tests[test], data)


def read_group(files: OfficialFiles, names: Sequence[str], data: str) -> list[Example]:
    return _downloaded(files, names) if data == OFFICIAL else _local(files, names, Path(data))


def read_for(
    task: Task | None, scheme: str | None, path: Path, layout: Layout, exact: bool
) -> list[Example]:
    """A user's data file, which may also be in the format of the task's official ones.

    With `exact`, answers keep the white space that is meant, as those of a test should.
    """
    if task and task.kind != "file":  # `direct` has no rule that could join a trace's steps.
        layout = replace(
            layout,
            feedback=task.scheme(None if scheme in ("direct", DISCOVERED) else scheme).feedback,
        )
    try:
        examples = read_examples(path, layout, spacing := Spacing())
    except InputError:
        if examples := in_official_format(task, path):
            return examples
        raise
    if layout.notation.answer == "words" and (task is None or task.kind == "file"):
        spacing.note_loss(path)
        return spacing.as_written(examples) if exact else examples
    return examples


def in_official_format(task: Task | None, path: Path) -> list[Example]:
    """A file's examples if it is like the task's official ones, and otherwise none."""
    if task and task.official and len(task.official.train) == 1:
        with suppress(InputError):
            return task.official.read(path)
    return []


def local_files(task: Task, data: str | None) -> list[Path]:
    """The task's official files that are on this machine, in the folder `data` or in the cache."""
    if (files := task.official) is None:
        return []
    place = cache_folder(files.release) if data in (None, GENERATED, OFFICIAL) else Path(str(data))
    groups = files.train, files.valid, *files.tests.values()
    found = [path for group in groups for name in group for path in place.glob(name)]
    return found + list(files.archive.find(place) if files.archive else ())


def _downloaded(files: OfficialFiles, names: Sequence[str]) -> list[Example]:
    release, archive = files.release, files.archive
    if archive is None:
        if not release.hashes.keys() >= set(names):
            raise InputError(f"{Path(names[0]).name} is not downloaded; give its folder as --data")
        return files.read(*(fetch(release, name) for name in names))
    hashes = [release.hashes[archive.name]]
    return _converted(files, names, hashes, lambda: [fetch(release, archive.name)])


def _local(files: OfficialFiles, names: Sequence[str], place: Path) -> list[Example]:
    # One file of the task's own rules out the archive, so that the two are never mixed.
    own = [name for group in (files.train, *files.tests.values()) for name in group]
    archive = None if any((place / name).exists() for name in own) else files.archive
    if archive and (paths := archive.find(place)):
        for path in paths:
            open_binary(path).close()  # Says why, if it cannot be opened.
        return _converted(files, names, map(pooch.file_hash, paths), lambda: paths)
    names = [_located(name, place) for name in names]
    for name in names:
        if not (place / name).exists():
            remedy = f"add it or {place / archive.name}" if archive else "add it"
            raise InputError(
                f"{place / name}: no such file; {remedy}, or use --data {OFFICIAL} to download it"
            )
    return files.read(*(place / name for name in names))


def _located(name: str, place: Path) -> str:
    if not name.startswith(ANYWHERE):
        return name
    first, *others = sorted(place.glob(name)) or [place / Path(name).name]
    if others:
        raise InputError(
            f"two files have one name, {first} and {others[0]}; give a folder with one"
        )
    return str(first.relative_to(place))


def _converted(
    files: OfficialFiles,
    names: Sequence[str],
    hashes: Iterable[str],
    obtain: Callable[[], Sequence[Path]],
) -> list[Example]:
    """Examples from an archive with these hashes, which is opened only if they are not cached."""
    assert files.archive is not None
    key = hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:32]
    with suppress(OSError):  # Reading or writing will say why, if it matters.
        own_folder(files.release.name)
    folder = cache_folder(files.release) / "converted" / key
    # Gzipped, since its checksum then shows any damage.
    cached = [folder / f"{name}.gz" for name in names]
    with suppress(InputError):
        return files.read(*cached)
    paths = obtain()
    tell(f"converting {paths[0]}; the result is cached")
    converted = files.archive.convert(paths)
    with replacing(*(folder / f"{name}.gz" for name in converted)) as drafts:
        for draft, lines in zip(drafts, converted.values(), strict=True):
            draft.writelines(f"{line}\n".encode() for line in lines)
    return files.read(*cached)
