"""Finding the neighbours beside which a rule must wait, which is precedence and associativity."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from iterdec.discovery.grammar import CONTEXT, Ban, Grammar, Node
from iterdec.discovery.judge import MARGIN, TRIAL_PAIRS, Judge, spread, users_of
from iterdec.discovery.reading import Pair

TRIED = 40
TRIED_IN_TWOS = 10
PARTNERS = 4


def add_bans(grammar: Grammar, pairs: Sequence[Pair], judge: Judge) -> Grammar:
    options = []
    for rank, (ban, users) in enumerate(_suspects(grammar, pairs, judge)[:TRIED]):
        gain = _gain(grammar, [ban], users, judge)
        options.append((gain, [ban], users))
        if gain < MARGIN and rank < TRIED_IN_TWOS:
            # Another rule may rush in where this one waits, as a unary minus does for a binary.
            for second, _ in _suspects(grammar.banning([ban]), users, judge)[:PARTNERS]:
                options.append((_gain(grammar, [ban, second], users, judge), [ban, second], users))
    for gain, bans, users in sorted(options, key=lambda option: -option[0]):
        # A better ban may have mended the same pairs in the meantime.
        if gain >= MARGIN and _gain(grammar, bans, users, judge) >= MARGIN:
            grammar = grammar.banning(bans)
    return grammar


def simplify_bans(grammar: Grammar, pairs: Sequence[Pair], judge: Judge) -> Grammar:
    """Drops a ban where that gains, and shortens it where that loses nothing."""
    for ban in grammar.bans:
        others = Grammar(grammar.rules, [one for one in grammar.bans if one != ban])
        users = spread(users_of(ban.rule, grammar, pairs), 2 * TRIAL_PAIRS)
        if judge.gain(grammar, others, users) >= MARGIN:
            grammar = others
        elif (near := Ban(ban.rule, ban.before[-1:], ban.after[:1])) != ban:
            trial = others.banning([near])
            if judge.gain(grammar, trial, users) >= 0:
                grammar = trial
    return grammar


def _gain(grammar: Grammar, bans: Sequence[Ban], users: Sequence[Pair], judge: Judge) -> float:
    """More bans, and bans that look further, must earn more: chance has more to choose from."""
    extra = sum(len(ban.before + ban.after) for ban in bans) - 1
    return judge.gain(grammar, grammar.banning(bans), users) * 0.9**extra - extra / 2


def _suspects(
    grammar: Grammar, pairs: Sequence[Pair], judge: Judge
) -> list[tuple[Ban, Sequence[Pair]]]:
    """The bans that would touch failing pairs, each with pairs to try it on."""
    users: dict[Ban, list[Pair]] = defaultdict(list)
    failures: Counter[Ban] = Counter()
    for pair in pairs:
        parse = grammar.parse(pair.shape)
        bans = list(dict.fromkeys(ban for node in parse.nodes for ban in _against(node)))
        for ban in bans:
            users[ban].append(pair)
        if not parse.complete or judge.score(grammar, pair) < 0:
            failures.update(bans)
    suspects = [ban for ban, count in failures.items() if count >= max(2, len(users[ban]) / 10)]
    # By the share of its pairs that fail, and much less by their number.
    suspects.sort(key=lambda ban: -(failures[ban] ** 3) / (len(users[ban]) + 2) ** 2.5)
    return [(ban, spread(users[ban])) for ban in suspects]


def _against(node: Node) -> Iterator[Ban]:
    for width in range(1, CONTEXT + 1):
        yield Ban(node.rule, node.before[-width:], "")
        yield Ban(node.rule, "", node.after[:width])
