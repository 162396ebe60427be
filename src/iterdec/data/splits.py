"""A task's training, validation and test examples: drawn, held out, or read from files."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from iterdec.data.official import read_official
from iterdec.data.pairs import read_examples
from iterdec.errors import InputError, quoted
from iterdec.settings import GENERATED, GENERATED_EXAMPLES, OFFICIAL, Settings
from iterdec.steps import Example, Tokens
from iterdec.tasks.files import layout_of
from iterdec.tasks.task import Draw, Task

DRAWN_TEST_EXAMPLES = 1024
HELD_OUT_TEST_EXAMPLES = 2048
MOST_MISSES = 2000

Tests = dict[str, list[Example]]


@dataclass(frozen=True)
class Splits:
    """No source in `valid` or `tests` is also in `train`."""

    train: list[Example]
    valid: list[Example]
    tests: Tests
    """Without the official ones, which training never opens."""
    dropped: int = 0
    """Training examples left out because a given validation or test set has their source."""


def make_splits(task: Task, settings: Settings) -> Splits:
    layout, data = layout_of(settings), data_for(task, settings.data)
    examples = task.train if data is None else read_official(task, data, None)
    assert examples is not None
    if settings.test:
        tests = {"test": read_examples(Path(settings.test), layout)}
        taken = _sources(tests["test"])
    else:
        tests, taken = {}, set()
    if data is None and (task.kind != "file" or not tests):
        own = held_out_tests(task)
        tests = tests or own
        taken |= _sources(*own.values())
    given = read_examples(Path(settings.valid), layout) if settings.valid else None

    if callable(examples):
        name = f"{task.name} valid {settings.seed}"
        valid = given or _draw(examples, name, settings.valid_examples, taken)
        name, count = f"{task.name} train {settings.seed}", settings.examples or GENERATED_EXAMPLES
        return Splits(_draw(examples, name, count, taken | _sources(valid)), valid, tests)

    rest = [example for example in examples if example.source not in taken]
    valid = given or _hold_out(rest, f"valid {settings.seed}", settings.valid_examples)
    named = _sources(given or (), *(tests.values() if settings.test or task.tests else ()))
    taken = _sources(valid)
    train = [example for example in rest if example.source not in taken]
    if not train:
        raise InputError(
            f"{task.name}: no example is left to train on once the sources for validation and "
            "testing are taken out; add more different examples"
        )
    if settings.examples and settings.examples < len(train):
        train = Random(f"sample {settings.seed}").sample(train, settings.examples)
    return Splits(train, valid, tests, sum(example.source in named for example in examples))


def held_out_tests(task: Task, data: str | None = None) -> Tests:
    """The task's test sets by name, which are the same for every seed."""
    if (data := data_for(task, data)) is not None:
        names = task.official.tests if task.official else ()
        return {name: read_official(task, data, name) for name in names}
    assert task.train is not None
    if not task.tests and not callable(task.train):
        return {"test": _hold_out(task.train, "test", HELD_OUT_TEST_EXAMPLES)}
    return {
        name: _draw(examples, f"{task.name} test {name}", DRAWN_TEST_EXAMPLES)
        if callable(examples)
        else list(examples)
        for name, examples in (task.tests or {"test": task.train}).items()
    }


def data_for(task: Task, data: str | None) -> str | None:
    """Where the task's official files are to come from, or None to use its own examples."""
    if data is None:
        return OFFICIAL if task.train is None else None
    if data == GENERATED:
        if not callable(task.train):
            raise InputError(f"{task.name} has no generator; omit --data {GENERATED}")
        return None
    if task.official is None:
        raise InputError(
            f"{task.name} has no official files to read from {quoted(data)}; "
            "omit --data, or name a file with --test"
        )
    if task.official.archive and Path(data).is_file():
        return data
    if data != OFFICIAL and not Path(data).is_dir():
        if Path(data).is_file():
            raise InputError(f"{data}: a file, not a folder; to score on a file, use --test")
        raise InputError(f"{data}: no such folder; use {GENERATED}, {OFFICIAL} or a folder")
    return data


def describe_data(task: Task, data: str | None) -> str:
    """What to call a task's data where a figure's origin is given."""
    return data_for(task, data) or (GENERATED if callable(task.train) else task.name)


def fingerprint(source: Tokens) -> int:
    """64 bits that stand for a source, so that a run can recognise what it was trained on."""
    text = "\0".join(source).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


def _sources(*groups: Iterable[Example]) -> set[Tokens]:
    return {example.source for group in groups for example in group}


def _draw(draw: Draw, stream: str, count: int, taken: Container[Tokens] = ()) -> list[Example]:
    rng = Random(stream)  # A string seed is hashed, so streams with similar names are unrelated.
    examples: list[Example] = []
    misses = 0
    while len(examples) < count:
        example = draw(rng)
        misses = misses + 1 if example.source in taken else 0
        if misses > MOST_MISSES:
            raise InputError(
                "the task draws too few different sources to keep training apart from validation "
                "and testing; draw more kinds, or give them as a list"
            )
        if not misses:
            examples.append(example)
    return examples


def _hold_out(examples: Sequence[Example], stream: str, most: int) -> list[Example]:
    """A tenth of the different sources, up to `most`, with one example of each."""
    counts = Counter(example.source for example in examples)
    distinct = list({example.source: example for example in examples}.values())
    Random(stream).shuffle(distinct)
    # A source that makes up much of the data is repeated on purpose, and is left for training.
    distinct.sort(key=lambda example: counts[example.source] > len(examples) / 20)
    return distinct[: min(most, max(len(distinct) // 10, 1))]
