"""Made-up sources, in which the rules meet as no training source shows, with the rules' steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from random import Random

from iterdec.core.steps import Example, Tokens
from iterdec.core.task import MADE_UP
from iterdec.discovery.reading import SLOT
from iterdec.discovery.traces import Tracer

GROWTH = 2
"""How many times the size of a large training example a made-up one may be."""
LARGE, MOST_RULES = 0.95, 200
"""A large example has more rules than this share of them, so that no outlier sets the size."""
PATIENCE = 1000
"""The draws in a row that give nothing new, after which the rules are taken to have no more."""


def make_up(tracer: Tracer, examples: Sequence[Example], rng: Random) -> Iterator[Example]:
    """Traces whose sources differ from each other."""
    sources, longest = _Sources(tracer, examples, rng), GROWTH * max(e.length for e in examples)
    seen, misses = set[Tokens](), 0
    while sources.has_rules and misses < PATIENCE:
        misses += 1
        if (source := sources.draw()) in seen or len(source) > longest:
            continue
        seen.add(source)
        # Precedence may group the text otherwise than it was drawn, so it is read like any source.
        pair = tracer.reading.read(Example(source, ()))
        values = tracer.grammar.values(pair)
        is_short = all(value and len(value) <= longest for value in values)
        if is_short and tracer.grammar.parse(pair.shape).complete:
            trace = replace(tracer.traced(pair)[0], answer=values[-1] or (), case=MADE_UP)
            if trace.outputs and trace.length <= longest:
                misses = 0
                yield trace


class _Sources:
    """A place takes any rule if training has some rule there, and else only its usual values."""

    def __init__(self, tracer: Tracer, examples: Sequence[Example], rng: Random) -> None:
        self._reading, self._rng, sizes = tracer.reading, rng, []
        self._outer: list[str] = []
        self._inner: list[str] = []
        self._open: dict[str, set[int]] = defaultdict(set)
        self._texts: dict[tuple[str, int], list[Tokens]] = defaultdict(list)
        for example in examples:
            items = tracer.reading.items(example.source)
            texts = [example.source[one.start : one.stop] for one in items if one.value]
            nodes = tracer.grammar.parse(tracer.reading.read(example).shape).nodes
            sizes.append(len(nodes))
            self._outer += [node.rule for node in nodes]
            self._inner += [node.rule for node in nodes[:-1]]
            for node in nodes:
                for place, child in enumerate(node.children):
                    if child < len(texts):
                        self._texts[node.rule, place].append(texts[child])
                    else:
                        self._open[node.rule].add(place)
        self._most = min(GROWTH * max(sorted(sizes)[int(LARGE * len(sizes))], 1), MOST_RULES)
        free = [texts for (rule, at), texts in self._texts.items() if at in self._open[rule]]
        self._any_text = [*chain(*free)] or [*chain(*self._texts.values())] or [()]

    @property
    def has_rules(self) -> bool:
        return bool(self._outer)

    def draw(self) -> Tokens:
        return self._grow(self._outer, self._rng.randint(1, self._most))

    def _grow(self, rules: Sequence[str], size: int) -> Tokens:
        """With at most `size` rules."""
        rng = self._rng
        places = sorted(self._open[rule := rng.choice(rules)])
        rng.shuffle(places)
        cuts = sorted(rng.randrange(size) for _ in places[1:])
        sizes = {
            at: b - a for at, (a, b) in zip(places, pairwise([0, *cuts, size - 1]), strict=False)
        }
        parts = [
            self._grow(self._inner, sizes[place])
            if sizes.get(place)
            else rng.choice(self._texts[rule, place] or self._any_text)
            for place in range(rule.count(SLOT))
        ]
        return self._reading.spell(rule, parts)
