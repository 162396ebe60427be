"""From pairs to the traces that the final model is trained on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from random import Random
from typing import NamedTuple

from iterdec.core.steps import NOT_COPIED, Example, Output, Tokens
from iterdec.discovery.evidence import Evidence
from iterdec.discovery.grammar import Grammar, Table
from iterdec.discovery.guessing import Learn, fill_tables
from iterdec.discovery.judge import spread
from iterdec.discovery.nesting import nested_readings
from iterdec.discovery.reading import SLOT, Pair, Reading, common_answers
from iterdec.discovery.search import find_grammar
from iterdec.discovery.traces import Tracer

Say = Callable[[str], None]

MOST_PAIRS = 50_000
MOST_TOKENS = 1_500_000
"""In the sources that are searched. A larger file is sampled."""
LONGEST_SOURCE = 512
MOST_TRACED_TOKENS = 20_000_000
"""In all the steps' outputs. With their origins, these take about 500 MB."""
MOST_READINGS = 3
GUESSING_ROUNDS = 2
WORTH_GUESSING = 0.02
"""Guessing takes minutes, so unless steps were asked for, this share must confirm some first."""
ENOUGH = 0.9
"""The share of pairs explained at which no other reading, and no network, is tried."""


@dataclass(frozen=True)
class Kind:
    """A kind of step, with one of its uses as an example."""

    pattern: Tokens
    """Its operators, with `_` for each value."""
    count: int
    before: Tokens
    after: Tokens


@dataclass(frozen=True)
class Discovery:
    pairs: int
    """How many were examined, which for a very large file is a sample."""
    explained: int = 0
    examples: list[Example] = field(default_factory=list)
    """To train on, with their outputs and origins. There are none if no steps were found."""
    kinds: list[Kind] = field(default_factory=list)
    """The commonest first."""
    unexplained: Example | None = None
    """The shortest pair that the steps do not lead to."""
    updates: int = 0
    """What the final model needs."""
    from_left: bool = False
    """Whether each step rewrites the first part that it can, so that what follows cannot matter."""

    @property
    def found(self) -> bool:
        return bool(self.examples)

    def traces(self, pairs: Sequence[Example], added: Iterable[Tokens] = ()) -> list[Example]:
        """What to train on. With no steps found, each pair takes one.

        A pair that the rules leave out may be a mistake, unless the user `added` it on purpose.
        """
        traces = self.examples
        if self.found:
            untraced = set(added) - {one.source for one in traces}
            pairs = [one for one in pairs if one.source in untraced]
            traces = [one for one in traces if untraced.isdisjoint(one.outputs[:-1])]
        return traces + [
            replace(one, outputs=(one.answer,), origins=((NOT_COPIED,) * len(one.answer),))
            for one in pairs
        ]


class _Attempt(NamedTuple):
    reading: Reading
    pairs: list[Pair]
    grammar: Grammar
    evidence: Evidence


def discover(
    examples: Sequence[Example], learn: Learn, seed: int, say: Say, is_asked: bool = True
) -> Discovery:
    """Finds rewrite steps from sources and answers alone. The same seed gives the same steps."""
    sample = _sample(examples, Random(f"discovery {seed}"))
    say(f"looking for steps in {len(sample):,} pairs")
    # A pair that is given twice must not count as its own confirmation.
    distinct = list({(one.source, one.answer): one for one in sample}.values())
    best = max(_attempts(distinct, say), key=_promise, default=None)
    if best is None:
        return Discovery(len(sample))
    reading, pairs, grammar, evidence = best
    few = common_answers(distinct) is not None
    may_guess = not few and (is_asked or evidence.confirmed >= WORTH_GUESSING)
    for _ in range(GUESSING_ROUNDS * may_guess):
        if evidence.unknown > 1 - ENOUGH and evidence.nested > 0.25 and evidence.consistent:
            grammar = fill_tables(grammar, reading, pairs, learn, say)
            before, evidence = evidence, Evidence.of(grammar, pairs)
            if evidence.right < before.right + 0.05:
                break
    if not evidence.convincing:
        return Discovery(len(sample))
    short = [pair for pair in pairs if len(pair.shape) <= LONGEST_SOURCE // 4]
    tracer = Tracer(reading, grammar).suited_to(spread(short, 300))
    found = _trace(tracer, sample, keep_stuck=evidence.stuck > 0.05, say=say)
    return replace(found, updates=_updates(grammar, few), from_left=not tracer.from_right)


def _sample(examples: Sequence[Example], rng: Random) -> list[Example]:
    """In random order. Where not all fit, the shortest are kept, since the search starts there."""
    usable = [one for one in examples if one.answer and 0 < len(one.source) <= LONGEST_SOURCE]
    rng.shuffle(usable)
    tokens = sum(len(one.source) for one in usable)
    count = min(MOST_PAIRS, len(usable) * MOST_TOKENS // max(tokens, 1))
    if count < len(usable):
        rest = sorted(usable[count * 4 // 5 :], key=lambda one: len(one.source))
        usable = usable[: count * 4 // 5] + rest[: count // 5]
        rng.shuffle(usable)
    return usable


def _attempts(examples: Sequence[Example], say: Say) -> Iterator[_Attempt]:
    for reading in nested_readings(examples)[:MOST_READINGS]:
        pairs = [reading.read(example) for example in examples]
        grammar = find_grammar(pairs, say)
        evidence = Evidence.of(grammar, pairs)
        yield _Attempt(reading, pairs, grammar, evidence)
        if evidence.convincing and evidence.right >= ENOUGH:
            return


def _promise(attempt: _Attempt) -> tuple[bool, float]:
    """Where tables are too sparse to confirm anything, a grammar that parses may still be right."""
    evidence = attempt.evidence
    return evidence.consistent, evidence.confirmed - evidence.wrong - evidence.stuck / 2


def _trace(tracer: Tracer, examples: Sequence[Example], keep_stuck: bool, say: Say) -> Discovery:
    """Leaves out the pairs that the rules contradict, whose answers are likely to be mistakes.

    With `keep_stuck`, a source that the rules cannot finish goes on to its answer in one step.
    """
    traced: list[Example] = []
    counts: Counter[str] = Counter()
    shown: dict[str, tuple[Tokens, Tokens]] = {}
    unexplained, room = [], MOST_TRACED_TOKENS
    for number, example in enumerate(examples, 1):
        if number % 10_000 == 0:
            say(f"traced {number:,} of {len(examples):,} pairs")
        pair = tracer.reading.read(example)
        # A bare value takes no rule. It may be spelt otherwise as an answer.
        explained = pair.shape == SLOT or tracer.grammar.answer(pair) == example.answer
        if not explained:
            unexplained.append(example)
        stuck = not tracer.grammar.parse(pair.shape).complete
        if room <= 0 or not (explained or (stuck and keep_stuck)):
            continue
        reductions = list(tracer.trace(pair))
        counts.update(rule for rule, _ in reductions)
        outputs = [output for _, output in reductions]
        states = pairwise([example.source, *(output.tokens for output in outputs)])
        for (rule, _), step in zip(reductions, states, strict=True):
            shown[rule] = _clearer(rule, shown.get(rule, step), step)
        if stuck or not outputs:
            outputs.append(Output(example.answer, (NOT_COPIED,) * len(example.answer)))
        tokens = tuple(output.tokens for output in outputs)
        traced.append(replace(example, outputs=tokens, origins=tuple(o.origins for o in outputs)))
        room -= sum(map(len, tokens))
    return Discovery(
        pairs=len(examples),
        explained=len(examples) - len(unexplained),
        examples=traced,
        kinds=[
            Kind(tracer.reading.spell(rule, [(SLOT,)] * len(rule)), count, *shown[rule])
            for rule, count in counts.most_common()
        ],
        unexplained=min(unexplained, key=lambda one: len(one.source), default=None),
    )


def _clearer(rule: str, *steps: tuple[Tokens, Tokens]) -> tuple[Tokens, Tokens]:
    """A step with a few tokens around its part shows best what a rule does."""
    return min(steps, key=lambda step: abs(len(step[0]) - len(rule) - 4))


def _updates(grammar: Grammar, few_answers: bool) -> int:
    """Copying is soon learned. The rest of the time goes on learning tables by heart."""
    entries = sum(len(one.entries) for one in grammar.rules.values() if isinstance(one, Table))
    # Among many values the model must find a pattern instead, and their number matters little.
    entries = min(entries, 4000 if few_answers else 800)
    return int(round(1000 + 12 * entries**0.75, -2))
