"""What a task is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Literal

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.steps import Example, Output, Scheme, Step, Tokens

Draw = Callable[[Random], Example]
Examples = Draw | Sequence[Example]
TaskKind = Literal["built-in", "file", "python"]

DISCOVERED = "discovered"
"""The scheme that every task has. Only a training example is given steps, by discovery."""
MADE_UP = "made up"
"""The case of an example that discovery made from its rules."""
FOUND_STEPS = Scheme(outputs=lambda example: [*map(Output, example.outputs, example.origins)])
NOT_YET_FOUND = "training finds these steps; see them with `iterdec export RUN --as traces`"

ANYWHERE = "**"
"""As an official file's folder: any at or below the user's."""


@dataclass(frozen=True)
class Discovered:
    """How discovery went. It explains no pair if it found no steps."""

    pairs: int
    explained: int
    seconds: float


@dataclass(frozen=True)
class Release:
    """A benchmark's published files, at a fixed version."""

    name: str
    url: str
    hashes: Mapping[str, str]
    """Each file's git blob id or SHA-256, by its path below `url`."""


@dataclass(frozen=True)
class Archive:
    """A release's file in another form than the task reads, and how to convert it."""

    name: str
    find: Callable[[Path], Sequence[Path]]
    """Its files, packed or unpacked, at a user's path; none if it is not there."""
    convert: Callable[[Sequence[Path]], Mapping[str, Iterable[str]]]
    """From those files, the lines of each of the task's own."""


@dataclass(frozen=True)
class OfficialFiles:
    """Where a task's examples lie in a release, and how to read each group of files."""

    release: Release
    train: tuple[str, ...]
    tests: Mapping[str, tuple[str, ...]]
    read: Callable[..., list[Example]]
    """Takes the paths of one group."""
    archive: Archive | None = None
    """Set if the release does not hold these files as they are."""
    valid: tuple[str, ...] = ()
    """By default, a part of `train` is held out."""


@dataclass(frozen=True)
class Harder:
    """A test set so far past training's sizes that the two cannot share a source."""

    draw: Draw
    examples: int


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    schemes: Mapping[str, Scheme]
    """The best comes first, and is the default."""
    train: Examples | None = None
    """None if the task has only its official files."""
    valid: Draw | None = None
    """By default, more draws of `train` or a held-out part of it."""
    tests: Mapping[str, Examples] = field(default_factory=dict)
    """If there are none, a part of the list `train` is held out."""
    holds_out_tests: bool = False
    """Whether iterdec picks the test examples, since the user gave none."""
    harder: Mapping[str, Harder] = field(default_factory=dict)
    """Slow to score, so they are drawn only when asked for by name."""
    official: OfficialFiles | None = None
    augment: Callable[[Sequence[Example], Random], list[Example]] | None = None
    """From the training examples, those to add to them under the setting `augment`."""
    is_label: Callable[[str], bool] | None = None
    """Tells the words that mean nothing and are only ever copied. A model sees them all alike."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """Where the task's defaults differ from the usual ones."""
    paper: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By scheme, what the `paper` preset has for this task."""
    kind: TaskKind = "built-in"
    given: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    """For the settings `valid` and `test`, examples that are in no file."""
    repeated: Sequence[Example] = ()
    """Further copies of training examples, so that they are seen more often."""
    exceptions: Sequence[Tokens] = ()
    """Sources whose answers may break the others' rules, so that no variant is made of them."""
    added: Sequence[Tokens] = ()
    """Sources that were given to a trained model as new or corrected, and so must be learned."""
    new_rows: Sequence[Example] = ()
    """For a run that starts from another, every row that the user gave this time."""
    is_used_whole: bool = True
    """Whether a user's file keeps the rows whose sources their validation or test files have."""
    words: Sequence[str] = ()
    """The vocabulary to start from."""

    @property
    def pairs(self) -> Sequence[Example]:
        """A user's examples, if they came as pairs with no steps."""
        is_plain = self.kind == "file" and "steps" not in self.schemes
        return self.train if is_plain and isinstance(self.train, Sequence) else ()

    @property
    def default_scheme(self) -> str:
        return next(iter(self.schemes))

    def scheme(self, name: str | None = None) -> Scheme:
        name = self.default_scheme if name is None else name
        if name == DISCOVERED:
            return FOUND_STEPS
        if name not in self.schemes:
            raise unknown_name(f"{self.name} scheme", name, [*self.schemes, DISCOVERED])
        return self.schemes[name]

    def steps_of(self, example: Example | Tokens, scheme: str | None = None) -> list[Step]:
        """The gold steps of an example, or of a source whose answer the task can find."""
        if scheme == DISCOVERED:
            raise InputError(NOT_YET_FOUND)
        found = self.scheme(scheme)
        if not isinstance(example, Example) and self.kind == "file":
            listed = self.train if isinstance(self.train, Sequence) else ()
            known = next((one for one in listed if one.source == example), None)
            if known is None:
                raise InputError(f"{self.name}: has no such source; give one from the file")
            example = known
        elif not isinstance(example, Example) and found.step is None and self.kind == "python":
            example = Example(example, self.scheme().answer_of(self.steps_of(example)))
        if isinstance(example, Example):
            return found.gold_steps(example)
        return list(found.unroll(example))


def draw_until(draw: Draw, rng: Random, wanted: Callable[[Example], bool]) -> tuple[Example, int]:
    """The first draw that is wanted, and how many came before it."""
    for misses in range(2000):
        if wanted(example := draw(rng)):
            return example, misses
    raise InputError(
        "the task draws too few different sources to keep training apart from validation and "
        "testing; draw more kinds, or give them as a list"
    )
