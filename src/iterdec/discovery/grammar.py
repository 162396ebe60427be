"""Rules, the neighbours beside which each must wait, and what they make of a source."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from iterdec.core.steps import MAX_TOKENS, Tokens
from iterdec.discovery.reading import SLOT, Pair
from iterdec.discovery.templates import Arguments, Template

EDGE = "#"
CONTEXT = 3
"""The most neighbours that a ban looks at. By characters, the nearest may be only a space."""


@dataclass(frozen=True)
class Table:
    """A rule's values, one for each combination of arguments."""

    entries: Mapping[Arguments, Tokens] = field(default_factory=dict)
    witnesses: Mapping[Arguments, Pair] = field(default_factory=dict)
    """For each entry that rests on a single pair, that pair."""
    symmetric: bool = False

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


@dataclass(frozen=True)
class Shuffle:
    """A rule that computes nothing but leaves its values in another order, as on a stack."""

    order: tuple[int, ...]

    def __call__(self, arguments: Arguments) -> Tokens | None:
        return None


Function = Table | Template | Fold | Shuffle


class Ban(NamedTuple):
    """A rule does not apply after `before` or before `after`. One of the two is empty."""

    rule: str
    before: str
    after: str


class Node(NamedTuple):
    """One use of a rule. Values are numbered: first the source's, then those of the nodes."""

    rule: str
    children: tuple[int, ...]
    at: int
    """Where it starts, in the shape that the nodes before it leave."""
    before: str
    after: str


class Parse(NamedTuple):
    nodes: tuple[Node, ...]
    rest: str
    """The shape that is left when no rule applies."""

    @property
    def complete(self) -> bool:
        return self.rest == SLOT


class Grammar:
    """Parses are cached, so `rules` may be given other functions but no other keys or shuffles."""

    def __init__(self, rules: Mapping[str, Function], bans: Sequence[Ban] = ()) -> None:
        self.rules = dict(rules)
        self.bans = [ban for ban in dict.fromkeys(bans) if ban.rule in rules]
        self._parses: dict[str, Parse] = {}

    def banning(self, bans: Sequence[Ban]) -> "Grammar":
        return Grammar(self.rules, [*self.bans, *bans])

    def parse(self, shape: str) -> Parse:
        """Reduces the leftmost part that is allowed, and the longest of those, until none is."""
        if shape not in self._parses:
            self._parses[shape] = self._parse(shape)
        return self._parses[shape]

    def values(self, pair: Pair, held_out: bool = False) -> list[Tokens | None]:
        """The source's values and then each node's, with None for those that are not known.

        With `held_out`, what was learned from this pair alone counts as not known.
        """
        values: list[Tokens | None] = list(pair.values)
        for node in self.parse(pair.shape).nodes:
            function, arguments = self.rules[node.rule], arguments_of(node, values)
            if arguments is None or (held_out and _rests_on(function, arguments, pair)):
                values.append(None)
            else:
                value = function(arguments)
                values.append(value if len(value or ()) <= MAX_TOKENS else None)
        return values

    def answer(self, pair: Pair, held_out: bool = False) -> Tokens | None:
        return self.values(pair, held_out)[-1] if self.parse(pair.shape).complete else None

    def _parse(self, shape: str) -> Parse:
        nodes: list[Node] = []
        state, leaves = EDGE + shape + EDGE, shape.count(SLOT)
        slots, start = list(range(leaves)), 0
        while match := self._pattern.search(state, start):
            at, stop = match.span()
            first = state.count(SLOT, 0, at)
            taken = slice(first, first + match[0].count(SLOT))
            before, after = state[max(at - CONTEXT, 0) : at], state[stop : stop + CONTEXT]
            children, function = tuple(slots[taken]), self.rules[match[0]]
            left = [leaves + len(nodes)]
            if isinstance(function, Shuffle):
                left = [children[one] for one in function.order]
            slots[taken] = left
            nodes.append(Node(match[0], children, at - 1, before, after))
            state, start = state[:at] + SLOT * len(left) + state[stop:], max(at - self._reach, 0)
        return Parse(tuple(nodes), state[1:-1])

    @cached_property
    def _reach(self) -> int:
        """How far to its left a reduction can make another possible."""
        return max(map(len, self.rules)) + CONTEXT

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        options = {rule: rule for rule in sorted(self.rules, key=len, reverse=True)}
        for rule, before, after in self.bans:
            options[rule] += f"(?<!{before}{rule})" if before else f"(?!{after})"
        return re.compile("|".join(options.values()) or "(?!)")


def arguments_of(node: Node, values: Sequence[Tokens | None]) -> Arguments | None:
    known = tuple([value for child in node.children if (value := values[child]) is not None])
    return known if len(known) == len(node.children) else None


def _rests_on(function: Function, arguments: Arguments, pair: Pair) -> bool:
    return isinstance(function, Table) and function.witnesses.get(function.key(arguments)) is pair
