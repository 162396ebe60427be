"""Examples, steps, and the schemes that turn one into the other.

A scheme is two things. Unrolling turns an example into step outputs; it may use the answer or a
solver, and serves training and diagnosis only. Feedback builds each input from the source and the
outputs so far; training and prediction share it, and it only ever joins.
"""

import hashlib
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, groupby
from typing import Literal, Protocol

from boltons.iterutils import bucketize

from iterdec.core.errors import InputError

Tokens = tuple[str, ...]
Unit = Literal["words", "characters"]
Rule = Literal["rewrite", "last", "all"]

END = "[END]"
SEP = "[SEP]"
SEP2 = "[SEP2]"
TAB = "\t"
"""As a token, it parts two source columns. A tag of feature column n starts with n of them."""

MAX_TOKENS = 8192
"""The longest source, step input or step output."""
TOO_LONG = f"more than the limit of {MAX_TOKENS:,} tokens; shorten or split it"

MAX_GOLD_STEPS = 100_000
MAX_GOLD_TOKENS = 2**24
"""In the inputs of all of one example's steps."""
SUSPECT_TOKENS = 2**17
"""Steps that get this far may never end, which is quicker to see without recording copies."""

NOT_COPIED = -1


def tokenise(text: str, unit: Unit = "words") -> Tokens:
    """Split a user's text on white space or into characters, refusing what no model can take."""
    if not isinstance(text, str):  # Such as a data frame's missing value.
        raise InputError(f"expected text, not {repr(text)[:40]}; give a string, even an empty one")
    if unit == "words":
        tokens = [composed(word) for word in text.split(maxsplit=MAX_TOKENS)]
    else:
        tokens = list(composed(text)[: MAX_TOKENS + 1])
    if len(tokens) > MAX_TOKENS:
        raise InputError(TOO_LONG)
    if END in tokens:
        raise InputError(f"the token {END} is reserved for the model; remove or rename it")
    return tuple(map(sys.intern, tokens))


def composed(text: str) -> str:
    """Unicode's NFC, so that an accent is the same however it was saved."""
    # Normalising can take quadratic time, and no longer text would fit the limit by characters.
    return unicodedata.normalize("NFC", text) if len(text) <= 4 * MAX_TOKENS else text


def normalised(tokens: Tokens, unit: Unit) -> Tokens:
    """Tokens as `tokenise` gives them. A model may write a letter and then its accent."""
    if unicodedata.is_normalized("NFC", "".join(tokens)):
        return tokens
    if unit == "words":
        return tuple(map(composed, tokens))
    runs = groupby(tokens, lambda token: len(token) == 1)  # Markers such as `END` stay whole.
    return tuple(
        token for plain, run in runs for token in (composed("".join(run)) if plain else run)
    )


def fingerprint(source: Tokens) -> int:
    """64 bits that stand for a source, so that a run can recognise what it was trained on."""
    text = "\0".join(source).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


def spell(tokens: Sequence[str], unit: Unit = "words") -> str:
    """The normalised text of these tokens. `END` stands apart even among characters."""
    tokens = normalised(tuple(tokens), unit)
    if unit == "characters" and is_last(tokens):
        return f"{spell(tokens[:-1], unit)} {END}"
    gap = " " if unit == "words" else ""
    if TAB not in (text := gap.join(tokens)):
        return text
    text = gap.join(filterfalse(is_tag, tokens)).replace(gap + TAB, TAB).replace(TAB + gap, TAB)
    columns = bucketize(filter(is_tag, tokens), lambda tag: tag.count(TAB), str.lstrip)
    tags = (";".join(columns.get(number + 1, ())) for number in range(max(columns, default=0)))
    return TAB.join([text, *tags])


def is_tag(token: str) -> bool:
    return len(token) > 1 and token[0] == TAB


@dataclass(frozen=True, slots=True)
class Example:
    source: Tokens
    answer: Tokens
    outputs: tuple[Tokens, ...] = ()
    """Its steps' outputs, without `END`, where a file gave them."""
    case: str = ""
    """The kind of example, where a benchmark names kinds to be scored apart."""
    line: int = field(default=0, compare=False, repr=False)
    """Its line in the file that it was read from, for messages; 0 if it is from no file."""
    origins: tuple[tuple[int, ...], ...] = ()
    """Those of each of `outputs`, where discovery found them."""
    alternatives: tuple["Example", ...] = ()
    """For a source that is held out of a file, its rows with other answers, which are right too."""

    @property
    def length(self) -> int:
        """Of the longest of its source, its steps and its answer."""
        return max(map(len, (self.source, self.answer, *self.outputs)))


@dataclass(frozen=True, slots=True)
class Step:
    input: Tokens
    output: Tokens
    """Ends in `END` on an example's last step."""
    origins: tuple[int, ...]
    """For each output token, the input position that it was copied from, or `NOT_COPIED`."""


@dataclass(frozen=True, slots=True)
class Output:
    """A step's output, with its origins as in `Step`."""

    tokens: Tokens
    origins: tuple[int, ...]


class FeedbackRule(Protocol):
    """How outputs, without `END`, become the next input and at last the answer."""

    def next_input(self, source: Tokens, outputs: Sequence[Tokens]) -> Tokens: ...

    def answer(self, outputs: Sequence[Tokens]) -> Tokens: ...


@dataclass(frozen=True)
class Feedback:
    """The built-in rules.

    `rewrite` makes the last output both. `last` and `all` append the last output or all of them
    to the source, with `separator` between them, and the answer is all outputs with `joiner`
    between them.
    """

    rule: Rule = "rewrite"
    separator: Tokens = ()
    joiner: Tokens = ()

    def next_input(self, source: Tokens, outputs: Sequence[Tokens]) -> Tokens:
        if self.rule == "rewrite":
            return outputs[-1] if outputs else source
        history = outputs[-1:] if self.rule == "last" else outputs
        return (*source, SEP2, *join(history, self.separator))

    def answer(self, outputs: Sequence[Tokens]) -> Tokens:
        return join(outputs[-1:] if self.rule == "rewrite" else outputs, self.joiner)


def built_in_rule(rule: Rule, joiner: Tokens = ()) -> Feedback:
    return Feedback(rule, separator=(SEP,), joiner=joiner)


@dataclass(frozen=True)
class Reformatted:
    """A built-in rule, with a fixed change of format before the first step and after the last.

    A run names its scheme and does not hold this code, so another format needs another name.
    """

    inner: Feedback
    restore: Callable[[Tokens], Tokens]
    """To the task's own form of an answer. It must take whatever a model may write."""
    prepare: Callable[[Tokens], Tokens] = tuple

    def next_input(self, source: Tokens, outputs: Sequence[Tokens]) -> Tokens:
        return self.inner.next_input(self.prepare(source), outputs)

    def answer(self, outputs: Sequence[Tokens]) -> Tokens:
        return self.restore(self.inner.answer(outputs))


def between_steps(feedback: FeedbackRule) -> Feedback | None:
    """The built-in rule that leads from step to step, or None for a user's own."""
    if isinstance(feedback, Reformatted):
        return feedback.inner
    return feedback if isinstance(feedback, Feedback) else None


def is_rewrite(feedback: FeedbackRule) -> bool:
    rule = between_steps(feedback)
    return rule is not None and rule.rule == "rewrite"


@dataclass(frozen=True)
class Scheme:
    """A feedback rule, and one of two ways to unroll an example.

    `step` takes a step's input as a list and returns its output, ending in `END` if it is the
    last; tokens that it moves from one to the other are recorded as copies. `outputs` takes the
    whole example and returns all its outputs without `END`, as text alone or with their origins.
    """

    step: Callable[[list[str]], Sequence[str]] | None = None
    feedback: FeedbackRule = field(default_factory=Feedback)
    outputs: Callable[[Example], Sequence[Tokens | Output]] | None = None
    check: Callable[[list[str]], None] | None = None
    """Refuses a malformed source, where `step` could take it for a state half-way."""

    def unroll(self, source: Tokens) -> Iterator[Step]:
        """The steps that the step function takes from a source."""
        if self.step is None:
            raise InputError("this scheme's steps come from the answer; pass it with --answer")
        if self.check:
            self.check(list(source))
        function, total = self.step, 0
        for step in self._walk(source, lambda tokens: record(function, tokens)):
            if total < SUSPECT_TOKENS <= (total := total + len(step.input)):
                for _ in self._walk(source, lambda tokens: Output(tuple(function([*tokens])), ())):
                    pass
            yield step

    def gold_steps(self, example: Example) -> list[Step]:
        """The steps from an example's source, which must lead to its answer."""
        if self.outputs is None:
            steps = list(self.unroll(example.source))
        else:
            steps = list(self._from_outputs(example.source, self.outputs(example)))
        if not steps or self.answer_of(steps) != example.answer:
            order = ", and its order" * isinstance(self.feedback, Reformatted)
            raise InputError(
                f"the steps lead to another answer than the one given; correct it{order}"
            )
        return steps

    def answer_of(self, steps: Sequence[Step]) -> Tokens:
        return self.feedback.answer([without_end(step.output) for step in steps])

    def _walk(self, source: Tokens, take: Callable[[Tokens], Output]) -> Iterator[Step]:
        outputs: list[Tokens] = []
        total = 0
        while len(outputs) < MAX_GOLD_STEPS and total <= MAX_GOLD_TOKENS:
            tokens = self.feedback.next_input(source, outputs)
            output = take(tokens)
            yield _checked(Step(tokens, output.tokens, output.origins))
            if is_last(output.tokens):
                return
            outputs.append(output.tokens)
            # A user's rule is handed every output so far, at each step.
            total += len(tokens) + (0 if between_steps(self.feedback) else len(outputs))
        limit = (
            f"{MAX_GOLD_TOKENS:,} tokens" if total > MAX_GOLD_TOKENS else f"{len(outputs):,} steps"
        )
        raise InputError(f"no step ends in {END} within the limit of {limit} for one example")

    def _from_outputs(self, source: Tokens, outputs: Sequence[Tokens | Output]) -> Iterator[Step]:
        done: list[Tokens] = []
        for one in outputs:
            output = one if isinstance(one, Output) else Output(one, (NOT_COPIED,) * len(one))
            closing = (END,) * (len(done) == len(outputs) - 1)
            origins = output.origins + (NOT_COPIED,) * len(closing)
            tokens = self.feedback.next_input(source, done.copy())
            yield _checked(Step(tokens, output.tokens + closing, origins))
            done.append(output.tokens)


def record(step: Callable[[list[str]], Sequence[str]], tokens: Tokens) -> Output:
    """What a step function makes of these tokens, and which of them it moved."""
    return next(record_each(lambda words: [step(words)], tokens))


def record_each(
    moves: Callable[[list[str]], Iterable[Sequence[str]]], tokens: Tokens
) -> Iterator[Output]:
    """Like `record`, for a function that offers several outputs."""
    # Each position gets an object of its own, so identity tells equal words apart.
    distinct: list[str] = list(map(_Word, tokens))
    positions = {id(word): position for position, word in enumerate(distinct)}
    for output in moves(distinct.copy()):
        origins = tuple([positions.get(id(word), NOT_COPIED) for word in output])
        plain = [
            str(word) if origin == NOT_COPIED else tokens[origin]
            for word, origin in zip(output, origins, strict=True)
        ]
        yield Output(tuple(plain), origins)


def _checked(step: Step) -> Step:
    if max(len(step.input), len(step.output) - is_last(step.output)) > MAX_TOKENS:
        raise InputError(f"a step is longer than the limit of {MAX_TOKENS:,} tokens")
    return step


class _Word(str):
    __slots__ = ()


def direct(solve: Callable[[list[str]], Sequence[str]] | None = None) -> Scheme:
    """Plain sequence-to-sequence: one step from the source to the answer."""
    if solve is None:
        return Scheme(outputs=lambda example: [example.answer])
    return Scheme(lambda source: [*solve(source), END])


def is_last(output: Sequence[str]) -> bool:
    return len(output) > 0 and output[-1] == END


def without_end(output: Tokens) -> Tokens:
    return output[:-1] if is_last(output) else output


def join(parts: Sequence[Sequence[str]], separator: Tokens) -> Tokens:
    joined: list[str] = []
    for index, part in enumerate(parts):
        if index:
            joined += separator
        joined += part
    return tuple(joined)


def differing(left: Sequence[object], right: Sequence[object]) -> tuple[range, range]:
    """The positions of each that lie between their shared start and their shared end."""
    start = _shared_start(left, right)
    end = _shared_start(left[start:][::-1], right[start:][::-1])
    return range(start, len(left) - end), range(start, len(right) - end)


def _shared_start(left: Sequence[object], right: Sequence[object]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differences, min(len(left), len(right)))
