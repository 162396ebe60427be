"""A user's task, written in Python on plain lists."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import get_args

from iterdec.core.errors import InputError, quoted, unknown_name
from iterdec.core.plugins import call
from iterdec.core.steps import (
    END,
    SEP,
    SEP2,
    Example,
    FeedbackRule,
    Rule,
    Scheme,
    Tokens,
    Unit,
    built_in_rule,
    direct,
    fingerprint,
    spell,
    tokenise,
)
from iterdec.core.task import Draw, Examples, Task, draw_until

Source = str | Sequence[str]
Sources = Callable[[Random], Source] | Iterable[Source]


def make_task(
    examples: Sources,
    step: Callable[[list[str]], Sequence[str]],
    *,
    tests: Mapping[str, Sources] | None = None,
    feedback: Rule | FeedbackRule = "rewrite",
    tokens: Unit = "words",
    name: str = "custom",
) -> Task:
    """Define a task by its sources and its step function. The answers follow from the two.

    `examples`, and each of the named `tests`, is a function that draws one source with the
    `random.Random` it is given, or else a list of sources. A source is a string, which is split
    into `tokens`, or a list of tokens.

    `step` takes a step's input as a list of tokens and returns its output, with `END` after the
    last one. Tokens that it moves, rather than makes anew, are learned as copies.

    `feedback` is "rewrite", "last", "all", or an object with the methods `next_input(source,
    outputs)` and `answer(outputs)`.
    """
    if tokens not in get_args(Unit):
        raise unknown_name("kind of tokens", tokens, get_args(Unit))
    if not callable(step):
        raise InputError("step must be a function from a list of tokens to a list of tokens")

    if tests is not None and not isinstance(tests, Mapping):
        raise InputError('tests must map names to sources, as in {"long": [...]}')

    def checked_step(state: list[str]) -> Sequence[str]:
        output = _token_list(call(step, state), tokens, "the step function")
        if END in output[:-1]:
            raise InputError(f"the step function returned {END} before the end of an output")
        return output

    scheme = Scheme(checked_step, feedback_rule(feedback, tokens))
    train, valid = _examples(examples, scheme, tokens), None
    named = {key: _examples(value, scheme, tokens) for key, value in (tests or {}).items()}
    if callable(train):
        valid, named = _tenth(train, 0), named or {"test": _tenth(train, 1)}
    return Task(
        name=name,
        summary="a task in Python",
        schemes={"steps": scheme, "direct": direct()},
        train=train,
        valid=valid,
        tests=named,
        holds_out_tests=not tests,
        settings={"tokens": tokens},
        kind="python",
    )


def _tenth(draw: Draw, which: int) -> Draw:
    """Draws from a fixed tenth of all sources. Free draws could take every short one there is."""

    def belongs(example: Example) -> bool:
        return fingerprint(example.source) % 10 == which

    return lambda rng: draw_until(draw, rng, belongs)[0]


@dataclass(frozen=True)
class _OwnRule:
    """A user's feedback rule, which is given lists and may return any sequence."""

    rule: FeedbackRule
    unit: Unit

    def next_input(self, source: Tokens, outputs: Sequence[Tokens]) -> Tokens:
        result = call(self.rule.next_input, list(source), [list(one) for one in outputs])
        return tuple(_token_list(result, self.unit, "next_input"))

    def answer(self, outputs: Sequence[Tokens]) -> Tokens:
        result = call(self.rule.answer, [list(one) for one in outputs])
        return tuple(_token_list(result, self.unit, "answer"))


def feedback_rule(feedback: Rule | FeedbackRule, unit: Unit) -> FeedbackRule:
    if isinstance(feedback, str):
        if feedback not in get_args(Rule):
            raise unknown_name("feedback rule", feedback, get_args(Rule))
        return built_in_rule(feedback)
    if not (hasattr(feedback, "next_input") and hasattr(feedback, "answer")):
        raise InputError("a feedback rule needs next_input(source, outputs) and answer(outputs)")
    return _OwnRule(feedback() if isinstance(feedback, type) else feedback, unit)


def _examples(sources: Sources, scheme: Scheme, unit: Unit) -> Examples:
    def solved(source: Source) -> Example:
        # Through text, so that training sees only sources that prediction could be given.
        text = (
            source
            if isinstance(source, str)
            else spell(_token_list(source, unit, "a source"), unit)
        )
        try:
            if not (words := tokenise(text, unit)):
                raise InputError("a source must have a token")
            return Example(words, scheme.answer_of(list(scheme.unroll(words))))
        except InputError as error:
            raise InputError(f"{error} (in the source {quoted(text, 80)})") from error

    if callable(sources):
        draw = sources
        return lambda rng: solved(call(draw, rng))
    usable = isinstance(sources, Iterable) and not isinstance(sources, str)
    if isinstance(sources, set | frozenset):  # Their order differs from process to process.
        sources = sorted(sources)
    if not usable or not (listed := [solved(source) for source in sources]):
        raise InputError("give a function that draws a source, or a list of one or more sources")
    return listed


def _token_list(value: object, unit: Unit, origin: str) -> Sequence[str]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{origin} must give a list of tokens, not {type(value).__name__}")
    try:
        different: Iterable[object] = dict.fromkeys(value)  # Quicker, for a long row.
    except TypeError:
        different = value
    for token in different:
        if not isinstance(token, str):
            raise InputError(f"{origin} gave the token {token!r}; make every token a string")
        if unit == "words" and token.split() != [token]:
            raise InputError(f"{origin} gave the token {quoted(token)}; make each one word")
        if unit == "characters" and len(token) != 1 and token not in (END, SEP, SEP2):
            raise InputError(f"{origin} gave the token {quoted(token)}; make each one character")
    return value
