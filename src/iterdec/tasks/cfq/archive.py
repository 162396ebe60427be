"""One split from CFQ's official archive, which unpacks to more than a laptop's memory."""

import json
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from iterdec.core.errors import InputError
from iterdec.core.steps import Example
from iterdec.files.text import open_binary
from iterdec.tasks.cfq.language import check, query_tokens, question_tokens

NAME = "cfq.tar.gz"
OTHER_NAME = "cfq1.1.tar.gz"
DATASET = "dataset.json"
FIELDS = ("questionPatternModEntities", "sparqlPatternModEntities")
PARTS = ("train", "test")

Entry = tuple[str, str]
"""A question and its query, as published."""
Indices = dict[str, list[int]]


def find(split: str, place: Path) -> tuple[Path, ...]:
    """The packed archive or the two unpacked files that hold a split; nothing if none is there."""
    # Packed comes first, being quicker to hash. Some browsers take off the gzip.
    names = [name.removesuffix(end) for name in (NAME, OTHER_NAME) for end in ("", ".gz")]
    for packed in place, *(place / name for name in names):
        if packed.is_file():
            return (packed,)
    for folder in place, place / "cfq":
        if (folder / DATASET).is_file():
            return folder / DATASET, folder / _split_file(split)
    return ()


def convert(split: str, paths: Sequence[Path]) -> dict[str, Iterator[str]]:
    """The lines of each preprocessed file of a split, from what `find` found."""
    entries, indices = _read_packed(split, *paths) if len(paths) == 1 else _read_unpacked(*paths)
    files: dict[str, Iterator[str]] = {}
    for part in PARTS:
        examples = [_example(entries, index, paths[0]) for index in indices[part]]
        questions, queries = file_names(split, part)
        files[questions] = map(" ".join, [example.source for example in examples])
        files[queries] = map(" ".join, [example.answer for example in examples])
    return files


def file_names(split: str, part: str) -> tuple[str, str]:
    """The preprocessed files of questions and of queries."""
    return f"{split}/{part}_encode.txt", f"{split}/{part}_decode.txt"


def _split_file(split: str) -> str:
    return f"splits/{split}.json"


def _read_unpacked(dataset: Path, split: Path) -> tuple[list[Entry], Indices]:
    with open_binary(split) as file, _blaming(split):
        indices = _indices(file, str(split))
    with open_binary(dataset) as file, _blaming(dataset):
        return _entries(file, str(dataset)), indices


def _read_packed(split: str, path: Path) -> tuple[list[Entry], Indices]:
    entries, indices = None, None
    with open_binary(path) as packed, _blaming(path), tarfile.open(fileobj=packed) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                if PurePosixPath(member.name).match(DATASET):
                    entries = _entries(file, f"{path}, {DATASET}")
                elif PurePosixPath(member.name).match(_split_file(split)):
                    indices = _indices(file, f"{path}, {_split_file(split)}")
        while archive.fileobj.read(2**20):  # gzip checks its sum only at the very end.
            pass
    if entries is None or indices is None:
        missing = DATASET if entries is None else _split_file(split)
        raise _unfit(path, f"holds no {missing}")
    return entries, indices


def _entries(file: IO[bytes], name: str) -> list[Entry]:
    """Two short fields of every entry, since the split's indices may come only afterwards."""
    import ijson  # Slow to import.

    entries: list[Entry] = []
    try:
        for item in ijson.items(file, "item"):
            question, query = (item.get(key) if isinstance(item, dict) else None for key in FIELDS)
            if not (isinstance(question, str) and isinstance(query, str)):
                raise _unfit(name, f"entry {len(entries)} lacks {' or '.join(FIELDS)}")
            entries.append((question, query))
    except (ijson.JSONError, UnicodeError):
        raise _unfit(name, f"not valid JSON after {len(entries):,} entries") from None
    return entries


def _indices(file: IO[bytes], name: str) -> Indices:
    try:
        content = json.load(file)
    except (ValueError, RecursionError):
        raise _unfit(name, "not valid JSON") from None
    indices = {}
    for part in PARTS:
        listed = content.get(f"{part}Idxs") if isinstance(content, dict) else None
        if not isinstance(listed, list) or set(map(type, listed)) != {int}:
            raise _unfit(name, f"{part}Idxs is not a list of one or more whole numbers")
        indices[part] = listed
    return indices


def _example(entries: Sequence[Entry], index: int, path: Path) -> Example:
    if not 0 <= index < len(entries):
        raise _unfit(path, f"the split names entry {index}, but there are {len(entries):,}")
    question, query = entries[index]
    try:
        example = Example(question_tokens(question), query_tokens(query))
        check(example.answer)
        if example.source:
            return example
    except InputError:
        pass
    raise _unfit(path, f"entry {index} is not a question with a whole query")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        cause = getattr(error, "strerror", None) or "damaged, cut short or not an archive"
        raise _unfit(path, f"cannot be read ({cause})") from None


def _unfit(name: Path | str, problem: str) -> InputError:
    return InputError(f"{name}: {problem}; copy it again, or use --data official to download it")
