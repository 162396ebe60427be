"""A task's training, validation and test examples: drawn, held out, or read from files."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from random import Random

from boltons.iterutils import bucketize, partition

from iterdec.core.errors import InputError, counted, quoted, unknown_name
from iterdec.core.notes import note
from iterdec.core.settings import GENERATED, GENERATED_EXAMPLES, IN_PYTHON, OFFICIAL, Settings
from iterdec.core.steps import Example, Tokens, is_tag
from iterdec.core.task import MADE_UP, Discovered, Draw, Task, draw_until
from iterdec.files.pairs import layout_of
from iterdec.tasks.groups import group_sources, letters
from iterdec.tasks.official import read_for, read_group, read_official

DRAWN_TEST_EXAMPLES = 1024
HELD_OUT_TEST_EXAMPLES = 2048
LEAST_TO_TEST = 50
"""Where there is no cross-validation, a tenth of so many rows is held out."""

Tests = dict[str, list[Example]]


@dataclass(frozen=True)
class Splits:
    """No source in `valid` is also in `train`, nor any in `tests` but those of a user's file."""

    train: list[Example]
    valid: list[Example]
    tests: Tests
    """Without the official ones, which training never opens."""
    dropped: int = 0
    """Training examples left out because a validation or test set has their source."""
    augmented: int = 0
    """How many of `train` the task's augmentation added, or discovery made up."""
    shared: int = 0
    """How many rows have a source that the user's validation or test examples have too."""
    skipped: int = 0
    """Examples left out for their length."""
    released: int = 0
    """Sources that are not held out after all, because discovered steps pass through them."""
    pairs: Sequence[Example] = ()
    """Where `train` holds discovered steps: all rows that are not held out, explained or not."""
    validates_on_train: bool = False
    """Whether `valid` is only a sample of `train`, since no row is held out."""
    own_tests: bool = False
    """Whether iterdec picked the test examples."""
    discovered: Discovered | None = None

    def traced(self, traces: list[Example], discovered: Discovered) -> "Splits":
        """With what discovery made of the training examples in their place.

        A source that the traces pass through is no longer held out, where we have the choice.
        Otherwise its step would be left out, and that of `not false` ends many traces.
        """
        states = {state for one in traces for state in one.outputs[:-1]}

        def others(examples: list[Example]) -> list[Example]:
            return [one for one in examples if one.source not in states] or examples

        tests = {name: others(one) if self.own_tests else one for name, one in self.tests.items()}
        augmented = self.augmented + sum(one.case == MADE_UP for one in traces)
        new = replace(
            self, train=traces, valid=others(self.valid), tests=tests, augmented=augmented
        )
        released = self.held_out_sources() - new.held_out_sources()
        held = (one for one in chain(self.valid, *self.tests.values()) if one.source in released)
        rows = [row for one in held for row in (*one.alternatives, replace(one, alternatives=()))]
        return replace(new, released=len(released), pairs=self.train + rows, discovered=discovered)

    def held_out_sources(self) -> set[Tokens]:
        held = _sources([] if self.validates_on_train else self.valid, *self.tests.values())
        return held - _sources(self.train) if self.shared else held


def make_splits(task: Task, settings: Settings) -> Splits:
    splits, most = _all_splits(task, settings), settings.skip_longer
    splits = replace(splits, own_tests=task.holds_out_tests and not settings.test)
    if most is None:
        return splits
    train, valid = (
        [one for one in part if one.length <= most] for part in (splits.train, splits.valid)
    )
    if not (train and valid):
        raise InputError(f"--skip-longer {most} leaves nothing to train or validate on; raise it")
    skipped = len(splits.train) + len(splits.valid) - len(train) - len(valid)
    return replace(splits, train=train, valid=valid, skipped=skipped)


def _all_splits(task: Task, settings: Settings) -> Splits:
    layout, official = layout_of(settings), data_for(task, settings.data)

    def read(name: str) -> list[Example]:
        if name in task.given:
            return list(task.given[name])
        if (path := getattr(settings, name)) == IN_PYTHON:
            raise InputError(f"the run's {name} examples came from Python; pass them as {name}=")
        return read_for(task, settings.scheme, Path(path), layout, exact=name == "test")

    valid = read("valid") if settings.valid else []
    # A test file stands in for a held-out part, but a task's own test sets stay untrained on.
    has_own = official is None and bool(task.tests or not settings.test)
    if settings.hold_out == "longest":
        own = {"test": _longest(task, settings, _sources(valid))}
    elif settings.hold_out == "none":
        if not (task.holds_out_tests and isinstance(task.train, Sequence)):
            raise InputError("--hold-out none needs a file or a list of examples; omit it")
        own = {}
    else:
        own = held_out_tests(task, None, _sources(valid), settings.grouped) if has_own else {}
    tests = {"test": read("test")} if settings.test else own
    tested = _sources(*own.values(), *tests.values())
    if shared := _sources(valid) & tested:
        note(
            f"validation leaves out {counted(len(shared), 'source')} of {settings.valid} that the "
            "test has too, so that the test does not help choose the checkpoint"
        )
        valid = [one for one in valid if one.source not in shared]
    if official and task.official and task.official.valid and not valid:
        published = read_group(task.official, task.official.valid, official)
        valid = [one for one in published if one.source not in tested][: settings.valid_examples]
    examples = task.train if official is None else read_official(task, official, None)
    assert examples is not None
    if callable(examples):
        stream = f"{task.name} valid {settings.seed}"
        valid = valid or _draw(task.valid or examples, stream, settings.valid_examples, tested)[0]
        stream, count = f"{task.name} train {settings.seed}", settings.examples
        train, dropped = _draw(
            examples, stream, count or GENERATED_EXAMPLES, tested | _sources(valid)
        )
        return Splits(train, valid, tests, dropped)
    given = _sources(valid) | (tested if settings.test or task.tests else set())
    whole = given if task.kind == "file" and task.is_used_whole else set()
    if trained := _sources(valid) & whole & _sources(examples):
        note(f"validation leaves out {counted(len(trained), 'source')} that training has too")
        valid = [one for one in valid if one.source not in trained]
    if not valid and settings.hold_out != "none":
        rest = [example for example in examples if example.source not in tested]
        stream, most = f"valid {settings.seed}", settings.valid_examples
        valid = _hold_out(rest, stream, most, (), settings.grouped, settings.valid_longest)
    train = _left(task.name, examples, (tested - whole) | _sources(valid), settings)
    augment = task.augment if settings.augment else None
    added = augment(train, Random(f"augment {settings.seed}")) if augment else []
    left_out = given - whole
    dropped, shared_rows = _count(examples, left_out), _count(examples, whole)
    train += [one for one in task.repeated if one.source not in left_out]
    splits = Splits(train + added, valid, tests, dropped, len(added), shared_rows)
    if valid:
        return splits
    sample = one_for_each(train)[: settings.valid_examples]
    return replace(splits, valid=sample, validates_on_train=True)


def _left(
    name: str, examples: Sequence[Example], held_out: set[Tokens], settings: Settings
) -> list[Example]:
    """A list's training examples."""
    if not (train := [example for example in examples if example.source not in held_out]):
        raise InputError(
            f"{name}: no example is left to train on once the sources for validation and "
            "testing are taken out; add more different examples"
        )
    if settings.examples and settings.examples < len(train):
        train = Random(f"sample {settings.seed}").sample(train, settings.examples)
    return train


def _count(examples: Iterable[Example], sources: set[Tokens]) -> int:
    return sum(example.source in sources for example in examples)


def held_out_tests(
    task: Task, data: str | None = None, avoid: Container[Tokens] = (), grouped: bool = False
) -> Tests:
    """The task's test sets by name, which are the same for every seed.

    Where the choice of examples is ours, none has a source in `avoid`.
    """
    avoid = avoid if task.holds_out_tests else ()
    if (data := data_for(task, data)) is not None:
        names = task.official.tests if task.official else ()
        return {name: read_official(task, data, name) for name in names}
    if not task.tests:
        assert isinstance(task.train, Sequence)
        return {"test": _hold_out(task.train, "test", HELD_OUT_TEST_EXAMPLES, avoid, grouped)}
    return {
        name: _draw(examples, f"{task.name} test {name}", DRAWN_TEST_EXAMPLES, avoid)[0]
        if callable(examples)
        else list(examples)
        for name, examples in task.tests.items()
    }


def named_tests(task: Task, data: str | None, names: Sequence[str]) -> Tests:
    """These of the task's test sets, which may be harder ones; with no names, the usual ones."""
    harder = task.harder if data_for(task, data) is None else {}
    usual = {} if names and harder.keys() >= set(names) else held_out_tests(task, data)
    drawn = {
        name: _draw(one.draw, f"{task.name} test {name}", one.examples)[0] if name in names else []
        for name, one in harder.items()
    }
    return choose_tests(usual | drawn, names) if names else usual


def choose_tests(tests: Tests, names: Sequence[str]) -> Tests:
    for name in names:
        if name not in tests:
            raise unknown_name("test set", name, tests)
    return {name: tests[name] for name in names or tests}


def first_of_each(tests: Tests, limit: int | None) -> Tests:
    if limit is not None and limit < 1:
        raise InputError(f"the limit on examples must be at least 1, not {limit}")
    return {name: examples[:limit] for name, examples in tests.items()}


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


def _sources(*groups: Iterable[Example]) -> set[Tokens]:
    return {example.source for group in groups for example in group}


def _draw(
    draw: Draw, stream: str, count: int, taken: Container[Tokens] = ()
) -> tuple[list[Example], int]:
    """Examples whose sources are not taken, and how many draws were passed over."""
    rng = Random(stream)  # A string seed is hashed, so streams with similar names are unrelated.
    examples: list[Example] = []
    passed = 0
    while len(examples) < count:
        example, misses = draw_until(draw, rng, lambda one: one.source not in taken)
        examples.append(example)
        passed += misses
    return examples, passed


def _hold_out(
    examples: Sequence[Example],
    stream: str,
    most: int,
    avoid: Container[Tokens] = (),
    grouped: bool = False,
    longest: float = 0,
) -> list[Example]:
    """A tenth of the different sources, up to about `most`, with one example of each.

    The share `longest` of them are the longest that there are, with their groups.
    """
    rows = _by_source(examples)
    groups = group_sources(examples) if grouped else [[source] for source in rows]

    def size(group: list[Tokens]) -> int:
        """The same however the sources are split, so that all candidates hold out the same."""
        return len({*map(letters, group)}) if len(group) > 1 else 1

    wanted = min(most, max(sum(map(size, groups)) // 10, 1))
    Random(stream).shuffle(groups)
    groups = [group for group in groups if not any(source in avoid for source in group)]
    # A source that makes up much of the data is repeated on purpose, and is left for training.
    common, usual = partition(
        groups, lambda group: any(len(rows[one]) > len(examples) / 20 for one in group)
    )
    large, usual = partition(usual, lambda group: size(group) > wanted)
    chosen: dict[Tokens, None] = {}
    taken = 0
    if count := int(longest * wanted):
        for group in sorted(usual, key=lambda group: -max(len(letters(one)) for one in group)):
            if taken + size(group) > count:
                break
            chosen |= dict.fromkeys(group)
            taken += size(group)
    for group in usual + sorted(large, key=size)[: not usual] + common:
        if taken < wanted and group[0] not in chosen:
            chosen |= dict.fromkeys(group)
            taken += size(group)
    return [_merged(rows[source]) for source in chosen]


def _longest(task: Task, settings: Settings, avoid: Container[Tokens]) -> list[Example]:
    """About a tenth of the different sources, all of them longer than any that is left."""
    if not (task.holds_out_tests and isinstance(task.train, Sequence)) or settings.test:
        raise InputError(
            "--hold-out longest needs a file or a list of examples with no test set of its own; "
            "omit it, or the test set"
        )
    rows = _by_source(task.train)
    # Without its tags, each form of a lemma has the same length, so they stay together.
    sources = {
        source: len(source) - settings.grouped * sum(map(is_tag, source))
        for source in rows
        if source not in avoid
    }
    lengths = sorted(sources.values())
    if len(set(lengths)) < 2:
        raise InputError(f"{task.name}: all sources have one length; omit --hold-out longest")
    left = len(lengths) - min(HELD_OUT_TEST_EXAMPLES, len(lengths) // 10)
    cut = min(sorted(set(lengths))[1:], key=lambda one: abs(bisect_left(lengths, one) - left))
    return [_merged(rows[source]) for source, length in sources.items() if length >= cut]


def one_for_each(examples: Iterable[Example]) -> list[Example]:
    """Of the different sources, to be scored."""
    return [*map(_merged, _by_source(examples).values())]


def _by_source(examples: Iterable[Example]) -> dict[Tokens, list[Example]]:
    return bucketize(examples, lambda one: one.source)


def _merged(rows: Sequence[Example]) -> Example:
    """The last of a source's rows, with the other answers as its alternatives."""
    others = {row.answer: row for row in rows if row.answer != rows[-1].answer}
    return replace(rows[-1], alternatives=tuple(others.values()))
