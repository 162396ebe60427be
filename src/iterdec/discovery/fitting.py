"""Learning what each rule computes, given how the sources parse."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from boltons.iterutils import unique

from iterdec.core.steps import Tokens
from iterdec.discovery.grammar import Fold, Function, Grammar, Table, arguments_of
from iterdec.discovery.objective import Objective, marking
from iterdec.discovery.reading import SLOT, Pair, spread
from iterdec.discovery.templates import Arguments, Template, fit_template

DEEPEST = 2
"""How many rules are worked backwards from the answer. Each makes the evidence weaker."""
LONGEST_SEARCHED = 24
"""The longest answer among whose stretches an inner value is sought."""
MOST_SEARCHES = 600
TEMPLATE_CASES = 20
"""The shortest, which are the least likely to be parsed wrongly, and as many of the rest."""
MARGIN = 0.3
"""By how much an entry's best value must lead. A pair's vote is 1, split among its values."""


class Observation(NamedTuple):
    """The values that a rule could give these arguments, for this pair to end in its answer."""

    pair: Pair
    arguments: Arguments
    values: Sequence[Tokens]
    weight: float


def refit(
    grammar: Grammar, pairs: Sequence[Pair], objective: Objective, only: str | None = None
) -> Grammar:
    """Gives one rule, or all, the functions that suit `pairs`, which are in order of length."""
    rules = [only] if only else grammar.rules
    observed = _Observer(grammar, objective.answers, rules).observe(pairs)
    for rule in sorted(observed, key=len):
        functions = _functions(rule, observed[rule], grammar.rules)
        length = partial(_length, observed[rule], objective, len(pairs))
        grammar = grammar.changed(rule, min(functions, key=length))
    return grammar


class _Observer:
    """The last rule's value is the answer. An inner one's is whatever would lead to the answer."""

    def __init__(
        self, grammar: Grammar, answers: Sequence[Tokens] | None, rules: Collection[str]
    ) -> None:
        self._grammar, self._answers, self._rules = grammar, answers, rules
        self._found: dict[str, list[Observation]] = defaultdict(list)
        self._searches: dict[str, int] = defaultdict(int)

    def observe(self, pairs: Sequence[Pair]) -> dict[str, list[Observation]]:
        for pair in pairs:
            parse = self._grammar.parse(pair.shape)
            if parse.complete and any(node.rule in self._rules for node in parse.nodes):
                values = self._grammar.values(pair)
                self._descend(pair, values, len(values) - 1, [pair.example.answer], 1, 0)
        return self._found

    def _descend(
        self,
        pair: Pair,
        values: Sequence[Tokens | None],
        index: int,
        wanted: Sequence[Tokens],
        weight: float,
        depth: int,
    ) -> None:
        nodes, leaves = self._grammar.parse(pair.shape).nodes, len(pair.values)
        node = nodes[index - leaves]
        if node.rule in self._rules and (arguments := arguments_of(node, values)) is not None:
            self._found[node.rule].append(
                Observation(pair, arguments, wanted, weight / len(wanted))
            )
        if depth == DEEPEST:
            return
        function = self._grammar.rules[node.rule]
        for place, child in enumerate(node.children):
            others = [
                one
                for sibling in node.children
                if sibling != child
                if (one := values[sibling]) is not None
            ]
            if child < leaves or len(others) < len(node.children) - 1:
                continue
            candidates = self._candidates(nodes[child - leaves].rule, wanted)
            results = [function((*others[:place], one, *others[place:])) for one in candidates]
            fitting = [one for one, got in zip(candidates, results, strict=True) if got in wanted]
            if fitting and len(fitting) < len(candidates):
                # The true value may be one for which the outer rule has no entry yet.
                hidden = results.count(None) / len(candidates) if self._answers else 0
                self._descend(pair, values, child, fitting, weight * (1 - hidden), depth + 1)

    def _candidates(self, rule: str, wanted: Sequence[Tokens]) -> Sequence[Tokens]:
        if self._answers is not None:
            return self._answers
        outer = wanted[0]
        settled = rule not in self._rules or isinstance(self._grammar.rules[rule], Template)
        if settled or len(outer) > LONGEST_SEARCHED or self._searches[rule] >= MOST_SEARCHES:
            return ()
        self._searches[rule] += 1
        ends = range(len(outer) + 1)
        stretches = [outer[start:stop] for stop in ends for start in range(stop)]
        return list(dict.fromkeys([*stretches, *(one[::-1] for one in stretches)]))


def _length(
    observed: Sequence[Observation], objective: Objective, pairs: int, function: Function
) -> float:
    """The part of the objective that one rule's function decides, if the others are right."""
    missed = [(one, got) for one in observed if (got := function(one.arguments)) not in one.values]
    wrong = sum(got is not None for _, got in missed)
    spelt = sum(objective.spelt(one.values) for one, _ in missed)
    return objective.of(function) + spelt + marking(wrong, max(pairs, len(observed)))


def _functions(
    rule: str, observed: Sequence[Observation], known: Mapping[str, Function]
) -> Iterator[Function]:
    if isinstance(current := known[rule], Template):
        yield current
        if all(current(one.arguments) in one.values for one in observed):
            return
    yield from (_table(observed, symmetric) for symmetric in (False, True)[: rule.count(SLOT) or 1])
    certain = unique((one for one in observed if len(one.values) == 1), lambda one: one.arguments)
    cases = [(one.arguments, one.values[0]) for one in certain]
    cases = [*cases[:TEMPLATE_CASES], *spread(cases[TEMPLATE_CASES:], TEMPLATE_CASES)]
    if len(cases) > 1 and (template := fit_template(cases)):
        yield template
    if rule.count(SLOT) > 2:
        # The same rule with only its first two arguments.
        second = rule.index(SLOT, rule.index(SLOT) + 1)
        combine = known.get(rule[:second] + rule[rule.rindex(SLOT) :])
        if isinstance(combine, Table | Template):
            yield Fold(combine)


def _table(observed: Sequence[Observation], symmetric: bool) -> Table:
    key = Table(symmetric=symmetric).key
    groups: dict[Arguments, list[Observation]] = defaultdict(list)
    for one in observed:
        groups[key(one.arguments)].append(one)
    entries = {}
    for arguments, group in groups.items():
        votes: dict[Tokens, float] = defaultdict(float)
        for one in group:
            # A short pair has fewer steps that may be wrong, which decides a tie.
            weight = one.weight * (1 + 2 / len(one.pair.shape))
            for value in one.values:
                votes[value] += weight
        best, *others = sorted(votes, key=votes.__getitem__, reverse=True)
        if votes[best] - (votes[others[0]] if others else 0) >= MARGIN:
            entries[arguments] = best
    return Table(entries, symmetric)
