"""From pairs to the traces that the final model is trained on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from random import Random
from typing import NamedTuple

from iterdec.core.steps import NOT_COPIED, Example, Tokens
from iterdec.discovery.evidence import Evidence
from iterdec.discovery.grammar import Grammar, Table
from iterdec.discovery.guessing import Learn, fill_tables
from iterdec.discovery.making_up import make_up
from iterdec.discovery.nesting import nested_readings
from iterdec.discovery.reading import SLOT, Pair, Reading, common_answers, spread
from iterdec.discovery.search import Search
from iterdec.discovery.traces import Tracer

Say = Callable[[str], None]

MOST_PAIRS = 50_000
MOST_TOKENS = 1_500_000
"""In the sources that are searched. A larger file is sampled."""
LONGEST_SOURCE = 512
MOST_TRACED_TOKENS = 20_000_000
"""In all the steps' outputs. With their origins, these take about 500 MB."""
MOST_READINGS, MOST_SEARCHES = 3, 4
STUDIED = 2000
"""How many examples show what made-up sources should look like."""
GUESSING_ROUNDS = 2
WORTH_MORE = 0.02
"""What rules must save to earn another search or, unless steps were asked for, a network."""
ENOUGH = 0.9
"""The share of pairs explained at which the rules are trusted, and need no other reading."""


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
    tracer: Tracer | None = field(default=None, repr=False)
    """Where the rules are trusted with other sources."""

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
        return traces + [_answered(one) for one in pairs]

    def made_up(self, seed: int) -> Iterator[Example]:
        if self.tracer:
            yield from make_up(self.tracer, self.examples[:STUDIED], Random(f"made up {seed}"))


class _Attempt(NamedTuple):
    reading: Reading
    pairs: list[Pair]
    grammar: Grammar
    evidence: Evidence


def discover(
    examples: Sequence[Example], learn: Learn, seed: int, say: Say, is_asked: bool = True
) -> Discovery:
    """Finds rewrite steps from sources and answers alone. The same seed gives the same steps."""
    sample = _sample(examples, rng := Random(f"discovery {seed}"))
    say(f"looking for steps in {len(sample):,} pairs")
    # A pair that is given twice must not count as its own confirmation.
    distinct = list({(one.source, one.answer): one for one in sample}.values())
    best = max(_attempts(distinct, rng, say), key=_promise, default=None)
    if best is None:
        return Discovery(len(sample))
    reading, pairs, grammar, evidence = best
    few = common_answers(distinct) is not None
    may_guess = not few and (is_asked or evidence.saved >= WORTH_MORE)
    for _ in range(GUESSING_ROUNDS * may_guess):
        if evidence.right < ENOUGH <= evidence.right + evidence.unknown:
            grammar = fill_tables(grammar, reading, pairs, learn, say)
            before, evidence = evidence, Evidence.of(grammar, pairs)
            if evidence.right < before.right + 0.05:
                break
    if not evidence.convincing:
        return Discovery(len(sample))
    short = [pair for pair in pairs if len(pair.shape) <= LONGEST_SOURCE // 4]
    tracer = Tracer(reading, grammar).suited_to(spread(short, 300))
    found = _trace(tracer, sample, evidence.right >= ENOUGH, say)
    # No rule leads to an empty answer, so those pairs count against the steps.
    empty = [one for one in examples if not one.answer]
    return replace(
        found,
        pairs=round(found.pairs * len(examples) / (len(examples) - len(empty))),
        unexplained=found.unexplained or min(empty, key=lambda one: len(one.source), default=None),
        updates=_updates(grammar, few),
        from_left=not tracer.from_right,
    )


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


def _attempts(examples: Sequence[Example], rng: Random, say: Say) -> Iterator[_Attempt]:
    """The best for each reading. A search can stick, so it is run until one matches the best."""
    for reading in nested_readings(examples)[:MOST_READINGS]:
        pairs, tried = [reading.read(example) for example in examples], list[_Attempt]()
        for _ in range(MOST_SEARCHES):
            grammar = Search(pairs, rng, say).run()
            tried.append(_Attempt(reading, pairs, grammar, Evidence.of(grammar, pairs)))
            best = max(tried, key=_promise)
            times = sum(one.grammar.rules.keys() == best.grammar.rules.keys() for one in tried)
            if times > 1 or best.evidence.saved < WORTH_MORE:
                break
        yield best
        if best.evidence.convincing and best.evidence.right >= ENOUGH:
            return


def _promise(attempt: _Attempt) -> tuple[float, bool]:
    """Where tables are too sparse to save anything, the first grammar that parses may be right."""
    evidence = attempt.evidence
    return max(evidence.saved, WORTH_MORE), evidence.right + evidence.unknown >= ENOUGH


def _trace(tracer: Tracer, examples: Sequence[Example], is_trusted: bool, say: Say) -> Discovery:
    """Leaves out the pairs that the rules contradict, whose answers are likely to be mistakes.

    Unless the rules are trusted, a source that they cannot finish gets its answer in one step.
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
        explained = pair.shape == SLOT or tracer.grammar.explains(pair)
        if not explained:
            unexplained.append(example)
        stuck = not tracer.grammar.parse(pair.shape).complete
        if room <= 0 or not (explained or (stuck and not is_trusted)):
            continue
        trace, rules = tracer.traced(pair)
        counts.update(rules)
        for rule, step in zip(rules, pairwise([example.source, *trace.outputs]), strict=True):
            shown[rule] = _clearer(rule, shown.get(rule, step), step)
        traced.append(trace if rules and not stuck else _answered(trace))
        room -= sum(map(len, trace.outputs))
    return Discovery(
        pairs=len(examples),
        explained=len(examples) - len(unexplained),
        examples=traced,
        kinds=[
            Kind(tracer.reading.spell(rule, [(SLOT,)] * len(rule)), count, *shown[rule])
            for rule, count in counts.most_common()
        ],
        unexplained=min(unexplained, key=lambda one: len(one.source), default=None),
        tracer=tracer if is_trusted else None,
    )


def _answered(example: Example) -> Example:
    """With one more step, which writes the answer."""
    origins = (*example.origins, (NOT_COPIED,) * len(example.answer))
    return replace(example, outputs=(*example.outputs, example.answer), origins=origins)


def _clearer(rule: str, *steps: tuple[Tokens, Tokens]) -> tuple[Tokens, Tokens]:
    """A step with a few tokens around its part shows best what a rule does."""
    return min(steps, key=lambda step: abs(len(step[0]) - len(rule) - 4))


def _updates(grammar: Grammar, few_answers: bool) -> int:
    """Copying is soon learned. The rest of the time goes on learning tables by heart."""
    entries = sum(len(one.entries) for one in grammar.rules.values() if isinstance(one, Table))
    # Among many values the model must find a pattern instead, and their number matters little.
    entries = min(entries, 4000 if few_answers else 800)
    return int(round(1000 + 12 * entries**0.75, -2))
