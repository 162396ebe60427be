"""A task's training, validation and test examples, generated or read from its official files."""

import hashlib
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

from iterdec.data.downloads import fetch
from iterdec.data.pairs import read_parallel
from iterdec.errors import InputError, quoted
from iterdec.settings import GENERATED, GENERATED_EXAMPLES, OFFICIAL, Settings
from iterdec.steps import Example, Tokens
from iterdec.tasks.task import Draw, OfficialFiles, Task

TEST_EXAMPLES = 1024


@dataclass(frozen=True)
class TrainingData:
    train: list[Example]
    valid: list[Example]
    """Drawn like `train`, so it obeys the split's rule too, but shares no source with it."""


def training_data(task: Task, settings: Settings) -> TrainingData:
    if settings.data != GENERATED:
        files = _official_files(task, settings.data)
        return _hold_out(_read(files, files.train, settings.data), settings)
    taken = {example.source for test in held_out_tests(task).values() for example in test}
    stream = _stream(task.train, f"{task.name} valid {settings.seed}", taken)
    valid = list(islice(stream, settings.valid_examples))
    taken.update(example.source for example in valid)
    stream = _stream(task.train, f"{task.name} train {settings.seed}", taken)
    return TrainingData(list(islice(stream, settings.examples or GENERATED_EXAMPLES)), valid)


def held_out_tests(task: Task, data: str = GENERATED) -> dict[str, list[Example]]:
    """The task's test sets by name. Generated ones are the same for every seed."""
    if data != GENERATED:
        files = _official_files(task, data)
        return {name: _read(files, pair, data) for name, pair in files.tests.items()}
    return {
        name: list(islice(_stream(draw, f"{task.name} test {name}", ()), TEST_EXAMPLES))
        for name, draw in task.tests.items()
    }


def fingerprint(source: Tokens) -> int:
    """64 bits that stand for a source, so that a run can recognise what it was trained on."""
    text = "\0".join(source).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


def _stream(draw: Draw, name: str, taken: Container[Tokens]) -> Iterator[Example]:
    rng = Random(name)  # A string seed is hashed, so streams with similar names are unrelated.
    while True:
        example = draw(rng)
        if example.source not in taken:
            yield example


def _hold_out(examples: Iterable[Example], settings: Settings) -> TrainingData:
    shuffled = list(examples)
    Random(f"hold out {settings.seed}").shuffle(shuffled)
    valid = shuffled[: min(settings.valid_examples, max(len(shuffled) // 10, 1))]
    taken = {example.source for example in valid}
    train = [example for example in shuffled if example.source not in taken]
    if not train:
        raise InputError(f"{settings.data}: too few different examples to hold one out; add more")
    return TrainingData(train[: settings.examples], valid)


def _official_files(task: Task, data: str) -> OfficialFiles:
    if task.official is None:
        raise InputError(f"{task.name} has only generated data, not {quoted(data)}; omit --data")
    if data != OFFICIAL and not Path(data).is_dir():
        if Path(data).is_file():
            raise InputError(f"{data}: a file, not a folder; to score on a file, use eval --test")
        raise InputError(f"{data}: no such folder; use {GENERATED}, {OFFICIAL} or a folder")
    return task.official


def _read(files: OfficialFiles, pair: tuple[str, str], data: str) -> list[Example]:
    if data == OFFICIAL:
        return read_parallel(*(fetch(files.release, name) for name in pair))
    for name in pair:
        if not Path(data, name).exists():
            raise InputError(
                f"{Path(data, name)}: no such file; add it, or use --data {OFFICIAL} to download it"
            )
    return read_parallel(*(Path(data, name) for name in pair))
