"""Making rules of the shapes at which sources get stuck, and dropping those that are not needed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from iterdec.discovery.fitting import refit
from iterdec.discovery.grammar import Function, Grammar, Shuffle, Table
from iterdec.discovery.judge import MARGIN, Judge, spread, users_of
from iterdec.discovery.reading import SLOT, Pair

LONGEST_RULE = 32
MOST_ARGUMENTS = 8
MOST_SHUFFLED = 3
SHAPES_A_ROUND = 30
FITTED_PAIRS = 1000
MOST_TRIALS = 500
"""In the whole search. It bounds the time spent on pairs that have no steps."""


class RuleFinder:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._trials = judge, 0

    def add_rules(self, grammar: Grammar, pairs: Sequence[Pair]) -> Grammar:
        """The shortest shapes come first, since their rules may free the longer ones."""
        stuck = list(pairs)
        tried: set[str] = set()
        while len(tried) < SHAPES_A_ROUND and self._trials < MOST_TRIALS:
            stuck = [pair for pair in stuck if not grammar.parse(pair.shape).complete]
            counts = Counter(_obstacle(grammar, pair) for pair in stuck)
            options = [
                shape
                for shape, count in counts.items()
                if 0 < len(shape) <= LONGEST_RULE
                and shape.count(SLOT) <= MOST_ARGUMENTS
                and shape not in tried
                and shape not in grammar.rules
                and (count > 1 or len(shape) <= 3)
            ]
            if not options:
                break
            shape = min(options, key=lambda shape: (len(shape), -counts[shape]))
            tried.add(shape)
            grammar = self._add_rule(grammar, shape, stuck, pairs)
        return grammar

    def _add_rule(
        self, grammar: Grammar, shape: str, stuck: Sequence[Pair], pairs: Sequence[Pair]
    ) -> Grammar:
        """Makes a rule of the shape, or of a stretch of it that explains clearly more."""
        best, gain = self._try(grammar, shape, Table(), stuck, pairs)
        # A table cannot be borne out until longer pairs use it, so a source's own shape may wait.
        if gain < MARGIN and (gain <= -MARGIN or all(one.shape != shape for one in stuck)):
            best = grammar
        for rule, function in _inner_rules(grammar, shape):
            trial, other = self._try(grammar, rule, function, stuck, pairs)
            if other >= 1.1 * max(gain, 0) + MARGIN:
                best, gain = trial, other
        return best

    def _try(
        self,
        grammar: Grammar,
        rule: str,
        function: Function,
        stuck: Sequence[Pair],
        pairs: Sequence[Pair],
    ) -> tuple[Grammar, float]:
        self._trials += 1
        trial = Grammar({**grammar.rules, rule: function}, grammar.bans)
        freed = [pair for pair in stuck if rule in grammar.parse(pair.shape).rest + pair.shape]
        freed = freed[:FITTED_PAIRS]
        if not isinstance(function, Shuffle):
            refit(trial, freed, self._judge.answers, [rule])
        # A few pairs are enough to refute most rules.
        if any(self._judge.unreliable(trial, part) for part in (spread(freed, 30), freed)):
            return trial, 0
        affected = list(dict.fromkeys([*freed, *spread(pairs)]))
        return trial, self._judge.gain(grammar, trial, affected)


def prune_rules(grammar: Grammar, pairs: Sequence[Pair], judge: Judge) -> Grammar:
    """Drops a rule if shorter ones can do its work, or if it was inferred and has not held."""
    shapes = {pair.shape for pair in pairs}
    for rule in sorted(grammar.rules, key=len, reverse=True):
        others = {one: function for one, function in grammar.rules.items() if one != rule}
        trial, users = Grammar(others, grammar.bans), spread(users_of(rule, grammar, pairs))
        if trial.parse(rule).complete:
            if judge.gain(grammar, trial, users) >= -0.05 * len(users):
                grammar = trial
        elif rule not in shapes and judge.unreliable(grammar, users):
            # If the pairs fail without it too, another rule is to blame.
            rest = [pair for pair in pairs if trial.parse(pair.shape).complete]
            if rest and not judge.unreliable(trial, spread(rest)):
                grammar = trial
    return grammar


def _obstacle(grammar: Grammar, pair: Pair) -> str:
    """The shape at which a pair is stuck, or the source's if one step left it no operator."""
    parse = grammar.parse(pair.shape)
    return parse.rest if parse.rest.strip(SLOT) or len(parse.nodes) > 1 else pair.shape


def _inner_rules(grammar: Grammar, shape: str) -> Iterator[tuple[str, Function]]:
    """The rules for a stretch of the shape, shortest first, with which the rest would parse."""
    stretches = dict.fromkeys(
        shape[start : start + length]
        for length in range(1, len(shape))
        for start in range(len(shape) - length + 1)
    )
    # Where a rule joins bare values, a shuffle would be a roundabout way to write a template.
    stack = all(rule.strip(SLOT) for rule in grammar.rules)
    for rule in stretches:
        if rule == SLOT or rule in grammar.rules:
            continue
        taken = rule.count(SLOT)
        postfix = taken < len(rule) and SLOT not in rule[taken:]
        if grammar.parse(shape.replace(rule, SLOT)).complete:
            yield rule, Table()
        elif stack and postfix and 0 < taken <= MOST_SHUFFLED:
            for left in range(max(taken, 2), taken + 2):
                if grammar.parse(shape.replace(rule, SLOT * left)).complete:
                    yield from ((rule, Shuffle(order)) for order in _orders(taken, left))


def _orders(taken: int, left: int) -> Iterator[tuple[int, ...]]:
    """The shuffles that keep every value, and that a rule of fewer values could not make."""
    for order in product(range(taken), repeat=left):
        if len(set(order)) == taken and 0 in order[1:]:
            yield order
