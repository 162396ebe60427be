"""Examples, steps, and the schemes that turn one into the other.

A scheme is two things. Its step function unrolls an example; it may use the answer or a solver,
and serves training and diagnosis only. Its feedback rule builds each input from the source and
the outputs so far; training and prediction share it, and it only ever joins.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from iterdec.errors import InputError

Tokens = tuple[str, ...]

END = "[END]"
SEP = "[SEP]"
SEP2 = "[SEP2]"

MAX_TOKENS = 8192
"""The longest source, step input or step output."""

NOT_COPIED = -1


def tokenise(text: str) -> Tokens:
    """Split a user's text on white space, refusing what no model can take."""
    words = text.split(maxsplit=MAX_TOKENS)
    if len(words) > MAX_TOKENS:
        raise InputError(f"more than the limit of {MAX_TOKENS:,} tokens; shorten or split it")
    if END in words:
        raise InputError(f"the token {END} is reserved for the model; remove or rename it")
    return tuple(map(sys.intern, words))


@dataclass(frozen=True, slots=True)
class Example:
    source: Tokens
    answer: Tokens


@dataclass(frozen=True, slots=True)
class Step:
    input: Tokens
    output: Tokens
    """Ends in `END` on an example's last step."""
    origins: tuple[int, ...]
    """For each output token, the input position that it was copied from, or `NOT_COPIED`."""


@dataclass(frozen=True)
class Feedback:
    """How outputs, without `END`, become the next input and at last the answer.

    `rewrite` makes the last output both. `last` and `all` append the last output or all of them
    to the source, with `separator` between them, and the answer is all outputs with `joiner`
    between them.
    """

    rule: Literal["rewrite", "last", "all"] = "rewrite"
    separator: Tokens = ()
    joiner: Tokens = ()

    def next_input(self, source: Tokens, outputs: Sequence[Tokens]) -> Tokens:
        if self.rule == "rewrite":
            return outputs[-1] if outputs else source
        history = outputs[-1:] if self.rule == "last" else outputs
        return (*source, SEP2, *join(history, self.separator))

    def answer(self, outputs: Sequence[Tokens]) -> Tokens:
        return join(outputs[-1:] if self.rule == "rewrite" else outputs, self.joiner)


@dataclass(frozen=True)
class Scheme:
    """A step function and a feedback rule.

    The function takes a step's input as a list and returns its output, ending in `END` if it is
    the last. Tokens that it moves from one to the other are recorded as copies.
    """

    step: Callable[[list[str]], Sequence[str]]
    feedback: Feedback = Feedback()

    def unroll(self, source: Tokens) -> Iterator[Step]:
        outputs: list[Tokens] = []
        while True:
            step = self._take(self.feedback.next_input(source, outputs))
            yield step
            if is_last(step.output):
                return
            outputs.append(step.output)

    def gold_steps(self, example: Example) -> list[Step]:
        """The steps from an example's source, which must lead to its answer."""
        steps = list(self.unroll(example.source))
        if self.feedback.answer([without_end(step.output) for step in steps]) != example.answer:
            raise InputError("the steps lead to another answer than the one given; correct it")
        return steps

    def _take(self, tokens: Tokens) -> Step:
        # Each position gets an object of its own, so identity tells equal words apart.
        distinct: list[str] = list(map(_Word, tokens))
        positions = {id(word): position for position, word in enumerate(distinct)}
        output = self.step(distinct.copy())
        if max(len(tokens), len(output) - is_last(output)) > MAX_TOKENS:
            raise InputError(f"a step is longer than the limit of {MAX_TOKENS:,} tokens")
        origins = tuple([positions.get(id(word), NOT_COPIED) for word in output])
        plain = [
            str(word) if origin == NOT_COPIED else tokens[origin]
            for word, origin in zip(output, origins, strict=True)
        ]
        return Step(tokens, tuple(plain), origins)


class _Word(str):
    __slots__ = ()


def direct(solve: Callable[[list[str]], Sequence[str]]) -> Scheme:
    """Plain sequence-to-sequence: one step from the source to the answer."""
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
