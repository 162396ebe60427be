"""The search for a grammar: from short pairs to long ones, keep each change that saves bits."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from random import Random

from boltons.iterutils import unique

from iterdec.discovery.fitting import refit
from iterdec.discovery.grammar import Function, Grammar, Level, Table
from iterdec.discovery.objective import Objective
from iterdec.discovery.reading import SLOT, Pair, atom, spread
from iterdec.discovery.templates import IDENTITY

ROUNDS = 4
STAGE_PAIRS = 2000
LONGEST_RULE, MOST_ARGUMENTS = 32, 8
SCREENED_PAIRS, FINALISTS = 40, 3
"""All moves of a level are tried on a few pairs, and the best on the whole stage."""
MOST_TRIALS = 200
"""Of rules, in one search. It bounds the time spent on pairs that have no steps."""


class Search:
    def __init__(self, pairs: Sequence[Pair], rng: Random, say: Callable[[str], None]) -> None:
        self._pairs = sorted(rng.sample(pairs, len(pairs)), key=lambda pair: len(pair.shape))
        self._objective, self._rng, self._say = Objective(pairs), rng, say
        self._shapes = {pair.shape for pair in pairs}
        self._stage: Sequence[Pair] = ()
        self._trials = 0

    def run(self) -> Grammar:
        literal = atom([pair.shape for pair in self._pairs])
        grammar = Grammar({} if literal == SLOT else {literal: IDENTITY}, {})
        half = STAGE_PAIRS // 2
        for count in _stages(self._pairs):
            # The shortest pairs are the surest evidence.
            self._stage = [*self._pairs[: min(half, count)], *spread(self._pairs[half:count], half)]
            for _ in range(ROUNDS):
                # Levels come first, so that no function is fitted to parts that are not parts.
                levels, grammar = grammar.levels, self._add_rules(self._move_levels(grammar))
                if not all(map(grammar.explains, self._stage)):
                    grammar = refit(grammar, self._stage, self._objective)
                self._say(f"{len(grammar.rules)} rules from the {count:,} shortest pairs")
                if grammar.levels == levels:
                    break
            grammar = self._prune(grammar)
            if self._trials >= MOST_TRIALS:
                break
        return self._settle(grammar)

    def _length(self, grammar: Grammar) -> float:
        return self._objective.length(grammar, self._stage)

    def _shortest(self, grammar: Grammar, trials: Iterable[Grammar]) -> Grammar:
        return min([grammar, *trials], key=self._length)

    def _add_rules(self, grammar: Grammar) -> Grammar:
        """Of the shapes at which sources get stuck. The shortest go first, to free others."""
        tried = {""}
        while self._trials < MOST_TRIALS:
            stuck = (pair for pair in self._stage if not grammar.parse(pair.shape).complete)
            options = [
                (len(shape), -count * self._rng.random(), shape)
                for shape, count in Counter(_obstacle(grammar, pair) for pair in stuck).items()
                if len(shape) <= LONGEST_RULE
                and shape.count(SLOT) <= MOST_ARGUMENTS
                and (count > 1 or len(shape) <= 3)
                and shape not in tried
                and shape not in grammar.rules
            ]
            if not options:
                break
            tried.add(shape := min(options)[-1])
            trials = [self._with_rule(grammar, rule) for rule in (shape, *_inner(grammar, shape))]
            best = self._shortest(grammar, trials)
            is_lent = best is grammar and self._has_credit(shape, trials[0], grammar)
            grammar = trials[0] if is_lent else best
        return grammar

    def _has_credit(self, rule: str, grammar: Grammar, without: Grammar) -> bool:
        """A table pays only once longer pairs use it, so a source's shape need only do no harm."""
        own = self._objective.length(grammar, ()) - self._objective.length(without, ())
        return rule in self._shapes and self._length(grammar) - own < self._length(without) + 1

    def _with_rule(self, grammar: Grammar, rule: str) -> Grammar:
        """What a rule computes depends on what it is given, so it is fitted at each level."""
        self._trials += 1
        trials = unique(_moves(grammar, rule, Table()), lambda trial: trial.pattern)
        fitted = (refit(trial, self._stage, self._objective, rule) for trial in trials)
        return min(fitted, key=self._length)

    def _move_levels(self, grammar: Grammar) -> Grammar:
        while True:
            answered = (pair for pair in self._stage if grammar.answer(pair))
            wrong = [pair for pair in answered if not grammar.explains(pair)]
            few = [*spread(wrong, SCREENED_PAIRS), *spread(self._stage, SCREENED_PAIRS)]
            moves = [move for one in grammar.rules.items() for move in _moves(grammar, *one)]
            # With nothing to mend, a new level would only cost bits.
            most = len(set(grammar.levels.values())) + bool(wrong)
            moves = [
                move
                for move in moves
                if move.levels != grammar.levels and len(set(move.levels.values())) <= most
            ]
            moves.sort(key=lambda move: self._objective.length(move, few))
            if (best := self._shortest(grammar, moves[:FINALISTS])) is grammar:
                return grammar
            grammar = best

    def _prune(self, grammar: Grammar) -> Grammar:
        for rule in sorted(grammar.rules, key=len, reverse=True):
            trial = grammar.changed(rule, None)
            if (parse := trial.parse(rule)).complete:  # Shorter rules may learn to do its work.
                used = (node.rule for node in parse.nodes)
                grammar = self._shortest(grammar, accumulate(used, self._with_rule, initial=trial))
            elif not self._has_credit(rule, grammar, trial):
                grammar = self._shortest(grammar, [trial])
        return grammar

    def _settle(self, grammar: Grammar) -> Grammar:
        """Each pass over all pairs learns the entries whose arguments the last one made known."""
        right = 0
        for _ in range(ROUNDS):
            grammar = refit(grammar, self._pairs, self._objective)
            before, right = right, sum(map(grammar.explains, self._pairs))
            self._say(f"the rules explain {right:,} of {len(self._pairs):,} pairs")
            if min(right - before, len(self._pairs) - right) < len(self._pairs) / STAGE_PAIRS:
                break
        return grammar


def _stages(ordered: Sequence[Pair]) -> Iterator[int]:
    """How many pairs there are up to a length, which grows by one at first and then by a fifth."""
    reached = 0
    for count, pair in enumerate(ordered, 1):
        length = len(pair.shape)
        if count == len(ordered) or reached * 1.2 <= length < len(ordered[count].shape):
            reached = length
            yield count


def _obstacle(grammar: Grammar, pair: Pair) -> str:
    """The shape at which a pair is stuck, or the source's if one step left it no operator."""
    parse = grammar.parse(pair.shape)
    return parse.rest if parse.rest.strip(SLOT) or len(parse.nodes) > 1 else pair.shape


def _inner(grammar: Grammar, shape: str) -> Iterator[str]:
    """The stretches with which, as a rule, the rest would parse.

    The rest must keep an operator, or `_ and _` would be taken for `_ and` beside a value.
    """
    ends = range(len(shape) + 1)
    for rule in dict.fromkeys(shape[start:stop] for stop in ends for start in range(stop)):
        rest = shape.replace(rule, SLOT)
        if rule not in grammar.rules and rest.strip(SLOT) and grammar.parse(rest).complete:
            yield rule


def _moves(grammar: Grammar, rule: str, function: Function) -> Iterator[Grammar]:
    """The rule at each level, the commonest first, and in each gap, if that can matter."""
    levels = [level for level, _ in Counter(grammar.levels.values()).most_common()] or [Level()]
    heights = sorted(level.height for level in levels)
    gaps = pairwise([heights[0] - 2, *heights, heights[-1] + 2])
    levels += [Level((a + b) / 2, right) for a, b in gaps for right in (False, True)]
    for level in levels if SLOT in (rule[0], rule[-1]) else levels[:1]:
        yield grammar.changed(rule, function, level)
