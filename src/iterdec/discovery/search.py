"""The search for a grammar: from short pairs to long ones, keep each change that explains more.

A change is a new rule, a ban on a rule beside some neighbour, or the removal of either. It is
judged on many pairs at once, because with few possible answers a wrong step often passes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TypeVar

from iterdec.discovery.evidence import chance
from iterdec.discovery.fitting import refit
from iterdec.discovery.grammar import CONTEXT, Ban, Function, Grammar, Node, Shuffle, Table
from iterdec.discovery.reading import SLOT, Pair, atom, common_answers
from iterdec.discovery.templates import IDENTITY

T = TypeVar("T")

ROUNDS = 4
LONGEST_RULE = 32
MOST_ARGUMENTS = 8
MOST_SHUFFLED = 3
MOST_TRIALS = 500
"""Of new rules, in the whole search. It bounds the time spent on pairs that have no steps."""
RULES_A_ROUND = 30
BANS_A_ROUND = 40
TRIAL_PAIRS = 200
STAGE_PAIRS = 2000
MARGIN = 2
"""What a change must gain, counted in pairs."""


def find_grammar(pairs: Sequence[Pair], say: Callable[[str], None]) -> Grammar:
    ordered = sorted(pairs, key=lambda pair: len(pair.shape))
    search, setbacks = _Search(ordered, say), 0
    for count in _stages(ordered):
        search.improve(ordered[:count])
        newest = ordered[:count][-TRIAL_PAIRS:]
        parsed = sum(search.grammar.parse(pair.shape).complete for pair in newest)
        setbacks += count > TRIAL_PAIRS and parsed < len(newest) / 4
        if setbacks == 2:  # Longer pairs would fare no better.
            return search.grammar
    search.settle(ordered)
    return search.grammar


def _stages(ordered: Sequence[Pair]) -> Iterator[int]:
    """How many pairs each stage sees: a token longer each time at first, then ever longer."""
    reached = 0
    for count, pair in enumerate(ordered, 1):
        length = len(pair.shape)
        if count == len(ordered) or reached * 1.2 <= length < len(ordered[count].shape):
            reached = length
            yield count


def _spread(items: Sequence[T], count: int) -> Sequence[T]:
    return items[:: len(items) // count + 1]


def _sample(ordered: Sequence[Pair], count: int) -> list[Pair]:
    """The shortest pairs, which are the surest evidence, and as many from among the rest."""
    return [*ordered[: count // 2], *_spread(ordered[count // 2 :], count // 2)]


class _Search:
    def __init__(self, pairs: Sequence[Pair], say: Callable[[str], None]) -> None:
        literal = atom([pair.shape for pair in pairs])
        self.grammar = Grammar({} if literal == SLOT else {literal: IDENTITY})
        self._say, self._trials = say, 0
        self._answers = common_answers([pair.example for pair in pairs])
        # With this, guessing earns less than not answering.
        self._chance = min(chance(pairs), 0.9)
        self._penalty = self._chance / (1 - self._chance) + 0.1

    def improve(self, pairs: Sequence[Pair]) -> None:
        """Bans come first, so that no function is fitted to parts that are not parts."""
        sample = _sample(pairs, STAGE_PAIRS)
        for _ in range(ROUNDS):
            banned, added = self._add_bans(sample), self._add_rules(sample)
            self._refit(_sample(pairs, 2 * STAGE_PAIRS))
            self._say(f"{len(self.grammar.rules)} rules from the {len(pairs):,} shortest pairs")
            if not banned and not added:
                break
        self._prune(sample)
        self._simplify_bans(sample)

    def settle(self, pairs: Sequence[Pair]) -> None:
        """Each pass over all pairs learns the entries whose arguments the last one made known."""
        right = -1
        for _ in range(ROUNDS):
            self._refit(pairs)
            before, right = right, sum(self.grammar.answer(p) == p.example.answer for p in pairs)
            self._say(f"the rules explain {right:,} of {len(pairs):,} pairs")
            if right - before < 0.002 * len(pairs) or right == len(pairs):
                break

    def _refit(self, pairs: Sequence[Pair]) -> None:
        refit(self.grammar, pairs, self._answers, self.grammar.rules.keys())

    def _score(self, grammar: Grammar, pair: Pair) -> float:
        answer = grammar.answer(pair, held_out=True)
        return 0 if answer is None else 1 if answer == pair.example.answer else -self._penalty

    def _gain(self, trial: Grammar, pairs: Sequence[Pair]) -> float:
        """Only right answers gain. A true change spoils next to nothing, so losses count double."""
        gain = 0.0
        for pair in pairs:
            before, after = self._score(self.grammar, pair), self._score(trial, pair)
            if after == 1 or after < before:
                gain += (after - before) * (1 if after > before else 2)
        return gain

    def _add_bans(self, pairs: Sequence[Pair]) -> bool:
        before, options = self.grammar, []
        for rank, (ban, users) in enumerate(self._suspects(self.grammar, pairs)[:BANS_A_ROUND]):
            options.append((self._ban_gain([ban], users), [ban], users))
            if options[-1][0] < MARGIN and rank < BANS_A_ROUND // 4:
                # Another rule may rush in where this one waits, as a unary minus does for a binary.
                for second, _ in self._suspects(self.grammar.banning([ban]), users)[:4]:
                    options.append((self._ban_gain([ban, second], users), [ban, second], users))
        for gain, bans, users in sorted(options, key=lambda option: -option[0]):
            if gain >= MARGIN and self._ban_gain(bans, users) >= MARGIN:
                self.grammar = self.grammar.banning(bans)
        return self.grammar is not before

    def _ban_gain(self, bans: Sequence[Ban], users: Sequence[Pair]) -> float:
        """More bans, and bans that look further, must earn more: chance has more to choose from."""
        extra = sum(len(ban.before + ban.after) for ban in bans) - 1
        return self._gain(self.grammar.banning(bans), users) * 0.9**extra - extra / 2

    def _suspects(
        self, grammar: Grammar, pairs: Sequence[Pair]
    ) -> list[tuple[Ban, Sequence[Pair]]]:
        """The bans that would touch mostly failing pairs, best first, with pairs to try them on."""
        users: dict[Ban, list[Pair]] = defaultdict(list)
        failures: Counter[Ban] = Counter()
        for pair in pairs:
            parse = grammar.parse(pair.shape)
            bans = list(dict.fromkeys(ban for node in parse.nodes for ban in _bans_against(node)))
            for ban in bans:
                users[ban].append(pair)
            if not parse.complete or self._score(grammar, pair) < 0:
                failures.update(bans)
        suspects = [ban for ban, count in failures.items() if count >= max(2, len(users[ban]) / 10)]
        suspects.sort(key=lambda ban: -(failures[ban] ** 3) / (len(users[ban]) + 2) ** 2.5)
        return [(ban, _spread(users[ban], TRIAL_PAIRS)) for ban in suspects]

    def _add_rules(self, pairs: Sequence[Pair]) -> bool:
        before, stuck = self.grammar, list(pairs)
        tried: set[str] = set()
        while len(tried) < RULES_A_ROUND and self._trials < MOST_TRIALS:
            stuck = [pair for pair in stuck if not self.grammar.parse(pair.shape).complete]
            counts = Counter(self._obstacle(pair) for pair in stuck)
            options = [
                shape
                for shape, count in counts.items()
                if 0 < len(shape) <= LONGEST_RULE
                and shape.count(SLOT) <= MOST_ARGUMENTS
                and shape not in tried
                and shape not in self.grammar.rules
                and count >= 1 + (len(shape) > 3)
            ]
            if not options:
                break
            shape = min(options, key=lambda shape: (len(shape), -counts[shape]))
            tried.add(shape)
            self._add_rule(shape, stuck, pairs)
        return self.grammar is not before

    def _obstacle(self, pair: Pair) -> str:
        """The shape at which a pair is stuck, or the source's if no operator is left to blame."""
        parse = self.grammar.parse(pair.shape)
        return parse.rest if parse.rest.strip(SLOT) or len(parse.nodes) > 1 else pair.shape

    def _add_rule(self, shape: str, stuck: Sequence[Pair], pairs: Sequence[Pair]) -> None:
        """Makes a rule of the shape, or of a stretch of it that explains clearly more."""
        best, gain = self._with_rule(shape, Table(), stuck, pairs)
        # A table cannot be borne out until longer pairs use it, so a source's own shape may wait.
        if gain < MARGIN and (gain <= -MARGIN or all(one.shape != shape for one in stuck)):
            best = self.grammar
        for rule, function in self._inner_rules(shape):
            trial, other = self._with_rule(rule, function, stuck, pairs)
            if other >= 1.1 * max(gain, 0) + MARGIN:
                best, gain = trial, other
        self.grammar = best

    def _inner_rules(self, shape: str) -> Iterator[tuple[str, Function]]:
        """The rules for a stretch of the shape, shortest first, with which the rest would parse."""
        stretches = dict.fromkeys(
            shape[start : start + length]
            for length in range(1, len(shape))
            for start in range(len(shape) - length + 1)
        )
        # Where a rule joins bare values, a shuffle would be a roundabout way to write a template.
        stack = all(rule.strip(SLOT) for rule in self.grammar.rules)
        for rule in stretches:
            if rule == SLOT or rule in self.grammar.rules:
                continue
            taken = rule.count(SLOT)
            if self.grammar.parse(shape.replace(rule, SLOT)).complete:
                yield rule, Table()
            elif stack and 0 < taken <= MOST_SHUFFLED and SLOT not in rule[taken:] and rule[taken:]:
                for left in range(max(taken, 2), taken + 2):
                    if self.grammar.parse(shape.replace(rule, SLOT * left)).complete:
                        yield from ((rule, Shuffle(order)) for order in _orders(taken, left))

    def _with_rule(
        self, rule: str, function: Function, stuck: Sequence[Pair], pairs: Sequence[Pair]
    ) -> tuple[Grammar, float]:
        self._trials += 1
        trial = Grammar({**self.grammar.rules, rule: function}, self.grammar.bans)
        freed = [pair for pair in stuck if rule in self.grammar.parse(pair.shape).rest + pair.shape]
        freed = freed[: STAGE_PAIRS // 2]
        if not isinstance(function, Shuffle):
            refit(trial, freed, self._answers, [rule])
        if any(self._unreliable(trial, part) for part in (_spread(freed, 30), freed)):
            return trial, 0
        return trial, self._gain(trial, list(dict.fromkeys([*freed, *_spread(pairs, TRIAL_PAIRS)])))

    def _unreliable(self, grammar: Grammar, pairs: Sequence[Pair]) -> bool:
        scores = [self._score(grammar, pair) for pair in pairs]
        wrong = sum(score < 0 for score in scores)
        return wrong > 2 + 0.15 * (1 - self._chance) * (wrong + scores.count(1))

    def _prune(self, pairs: Sequence[Pair]) -> None:
        """Drops a rule if shorter ones can do its work, or if it was inferred and has not held."""
        shapes = {pair.shape for pair in pairs}
        for rule in sorted(self.grammar.rules, key=len, reverse=True):
            rules = {one: value for one, value in self.grammar.rules.items() if one != rule}
            trial = Grammar(rules, self.grammar.bans)
            users = _spread(self._users(rule, pairs), TRIAL_PAIRS)
            if trial.parse(rule).complete:
                if self._gain(trial, users) >= -0.05 * len(users):
                    self.grammar = trial
            elif rule not in shapes and self._unreliable(self.grammar, users):
                rest = [pair for pair in pairs if trial.parse(pair.shape).complete]
                if rest and not self._unreliable(trial, _spread(rest, TRIAL_PAIRS)):
                    self.grammar = trial

    def _simplify_bans(self, pairs: Sequence[Pair]) -> None:
        """Drops a ban where that gains, and shortens it where that loses nothing."""
        for ban in self.grammar.bans:
            others = Grammar(self.grammar.rules, [one for one in self.grammar.bans if one != ban])
            users = _spread(self._users(ban.rule, pairs), 2 * TRIAL_PAIRS)
            if self._gain(others, users) >= MARGIN:
                self.grammar = others
            elif (near := Ban(ban.rule, ban.before[-1:], ban.after[:1])) != ban:
                trial = others.banning([near])
                if self._gain(trial, users) >= 0:
                    self.grammar = trial

    def _users(self, rule: str, pairs: Sequence[Pair]) -> list[Pair]:
        parses = ((pair, self.grammar.parse(pair.shape)) for pair in pairs)
        return [pair for pair, parse in parses if any(node.rule == rule for node in parse.nodes)]


def _orders(taken: int, left: int) -> Iterator[tuple[int, ...]]:
    """The shuffles that keep every value, and that a rule of fewer values could not make."""
    for order in product(range(taken), repeat=left):
        if len(set(order)) == taken and 0 in order[1:]:
            yield order


def _bans_against(node: Node) -> Iterator[Ban]:
    for width in range(1, CONTEXT + 1):
        yield Ban(node.rule, node.before[-width:], "")
        yield Ban(node.rule, "", node.after[:width])
