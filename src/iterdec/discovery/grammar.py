"""Rules, their levels of precedence, and what they make of a source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from iterdec.core.steps import MAX_TOKENS, Tokens
from iterdec.discovery.reading import SLOT, Pair
from iterdec.discovery.templates import Arguments, Template

Entry = tuple[str, Arguments]
"""A rule, and a key of its table."""


@dataclass(frozen=True)
class Table:
    """A rule's values, one for each combination of arguments."""

    entries: Mapping[Arguments, Tokens] = field(default_factory=dict)
    symmetric: bool = False
    guessed: frozenset[Arguments] = frozenset()
    """The entries that a network derived from the others."""

    def key(self, arguments: Arguments) -> Arguments:
        return tuple(sorted(arguments)) if self.symmetric else arguments

    def __call__(self, arguments: Arguments) -> Tokens | None:
        return self.entries.get(self.key(arguments))


@dataclass(frozen=True)
class Fold:
    """A rule of many arguments that takes them in two at a time, from the left."""

    combine: Table | Template

    def __call__(self, arguments: Arguments) -> Tokens | None:
        value: Tokens | None = arguments[0]
        for argument in arguments[1:]:
            value = None if value is None else self.combine((value, argument))
        return value


Function = Table | Template | Fold


class Level(NamedTuple):
    """Of two rules that want one value, the higher gets it."""

    height: float = 0
    from_right: bool = False
    """Whether, within the level, the rule on the right gets it."""


class Node(NamedTuple):
    """One use of a rule. Values are numbered: first the source's, then those of the nodes."""

    rule: str
    children: tuple[int, ...]
    at: int
    """Where it starts, in the shape that the nodes before it leave."""


class Parse(NamedTuple):
    nodes: tuple[Node, ...]
    rest: str
    """The shape that is left when no rule applies."""

    @property
    def complete(self) -> bool:
        return self.rest == SLOT


class Grammar:
    def __init__(self, rules: Mapping[str, Function], levels: Mapping[str, Level]) -> None:
        self.rules, self.levels = rules, {rule: levels.get(rule, Level()) for rule in rules}
        self._parses: dict[str, Parse] = {}
        self._answers: dict[Pair, Tokens | None] = {}

    def changed(
        self, rule: str, function: Function | None, level: Level | None = None
    ) -> "Grammar":
        """Without a function, the rule is dropped. What it cannot touch is not worked out again."""
        rules = {one: new for one, new in {**self.rules, rule: function}.items() if new}
        new = Grammar(rules, self.levels | ({rule: level} if level else {}))
        mark = rule.removeprefix(SLOT)[:1].strip(SLOT)
        new._answers = {pair: one for pair, one in self._answers.items() if mark not in pair.shape}
        new._parses = self._parses
        if new.levels != self.levels:
            new._parses = {shape: one for shape, one in self._parses.items() if mark not in shape}
        return new

    def parse(self, shape: str) -> Parse:
        """Reduces the leftmost part that need not wait, and the longest of those, until none is."""
        if shape not in self._parses:
            self._parses[shape] = self._parse(shape)
        return self._parses[shape]

    def values(self, pair: Pair) -> list[Tokens | None]:
        """The source's values and then each node's, with None for those that are not known."""
        values: list[Tokens | None] = list(pair.values)
        for node in self.parse(pair.shape).nodes:
            arguments = arguments_of(node, values)
            value = None if arguments is None else self.rules[node.rule](arguments)
            values.append(value if len(value or ()) <= MAX_TOKENS else None)
        return values

    def answer(self, pair: Pair) -> Tokens | None:
        if pair not in self._answers:
            self._answers[pair] = self.values(pair)[-1] if self.parse(pair.shape).complete else None
        return self._answers[pair]

    def explains(self, pair: Pair) -> bool:
        return self.answer(pair) == pair.example.answer

    def lookups(self, pair: Pair) -> Iterator[tuple[Entry, Table]]:
        """The entries that a pair needs, as far as their arguments are known."""
        parse, values = self.parse(pair.shape), self.values(pair)
        for node in parse.nodes if parse.complete else ():
            table, arguments = self.rules[node.rule], arguments_of(node, values)
            if isinstance(table, Table) and arguments is not None:
                yield (node.rule, table.key(arguments)), table

    @cached_property
    def pattern(self) -> str:
        """A regular expression for the parts that need not wait."""
        rules = sorted(self.rules, key=len, reverse=True)
        return "|".join(rule + "".join(self._waits(rule)) for rule in rules) or "(?!)"

    def _waits(self, rule: str) -> Iterator[str]:
        """For a rule that would take its last value, and for a longer one that it is an end of."""
        value, level = f"[{SLOT}{''.join(one[0] for one in self.rules)}]", self.levels[rule]
        for other, its in self.levels.items():
            is_higher = its > level or (its == level and level.from_right)
            if is_higher and rule[-1] == other[0] == SLOT:
                operators, slot, _ = other[1:].partition(SLOT)
                yield f"(?!{operators}{value * bool(slot)})"
            if other.startswith(rule) and (operators := other[len(rule) :].partition(SLOT)[0]):
                yield f"(?!{operators})"
            if other[1:].endswith(rule) and rule[0] != SLOT:
                yield f"(?<!{other})"

    def _parse(self, state: str) -> Parse:
        nodes: list[Node] = []
        leaves, reach = state.count(SLOT), 2 * max(map(len, self.rules), default=0)
        slots, start, search = list(range(leaves)), 0, re.compile(self.pattern).search
        while match := search(state, start):
            at, stop = match.span()
            first = state.count(SLOT, 0, at)
            taken = slice(first, first + match[0].count(SLOT))
            nodes.append(Node(match[0], tuple(slots[taken]), at))
            slots[taken] = [leaves + len(nodes) - 1]
            state, start = state[:at] + SLOT + state[stop:], max(at - reach, 0)
        return Parse(tuple(nodes), state)


def arguments_of(node: Node, values: Sequence[Tokens | None]) -> Arguments | None:
    known = tuple([value for child in node.children if (value := values[child]) is not None])
    return known if len(known) == len(node.children) else None
