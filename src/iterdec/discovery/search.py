"""The search for a grammar: from short pairs to long ones, keep each change that explains more."""

from collections.abc import Callable, Iterator, Sequence

from iterdec.discovery.bans import add_bans, simplify_bans
from iterdec.discovery.fitting import refit
from iterdec.discovery.grammar import Grammar
from iterdec.discovery.judge import TRIAL_PAIRS, Judge, spread
from iterdec.discovery.reading import SLOT, Pair, atom
from iterdec.discovery.rules import RuleFinder, prune_rules
from iterdec.discovery.templates import IDENTITY

ROUNDS = 4
STAGE_PAIRS = 2000


def find_grammar(pairs: Sequence[Pair], say: Callable[[str], None]) -> Grammar:
    ordered = sorted(pairs, key=lambda pair: len(pair.shape))
    judge, setbacks = Judge(ordered), 0
    finder, literal = RuleFinder(judge), atom([pair.shape for pair in ordered])
    grammar = Grammar({} if literal == SLOT else {literal: IDENTITY})
    for stage in _stages(ordered):
        sample = _sample(stage, STAGE_PAIRS)
        for _ in range(ROUNDS):
            # Bans come first, so that no function is fitted to parts that are not parts.
            before, grammar = grammar, finder.add_rules(add_bans(grammar, sample, judge), sample)
            refit(grammar, _sample(stage, 2 * STAGE_PAIRS), judge.answers, grammar.rules.keys())
            say(f"{len(grammar.rules)} rules from the {len(stage):,} shortest pairs")
            if grammar is before:
                break
        grammar = simplify_bans(prune_rules(grammar, sample, judge), sample, judge)
        longest = stage[-TRIAL_PAIRS:]
        parsed = sum(grammar.parse(pair.shape).complete for pair in longest)
        setbacks += len(stage) > TRIAL_PAIRS and parsed < len(longest) / 4
        if setbacks == 2:  # Longer pairs would fare no better.
            return grammar
    _settle(grammar, ordered, judge, say)
    return grammar


def _settle(
    grammar: Grammar, pairs: Sequence[Pair], judge: Judge, say: Callable[[str], None]
) -> None:
    """Each pass over all pairs learns the entries whose arguments the last one made known."""
    right = 0
    for _ in range(ROUNDS):
        refit(grammar, pairs, judge.answers, grammar.rules.keys())
        before, right = right, sum(grammar.answer(pair) == pair.example.answer for pair in pairs)
        say(f"the rules explain {right:,} of {len(pairs):,} pairs")
        if right - before < 0.002 * len(pairs) or right == len(pairs):
            return


def _stages(ordered: Sequence[Pair]) -> Iterator[Sequence[Pair]]:
    """The pairs up to a length, which grows by one at first and then by a fifth."""
    reached = 0
    for count, pair in enumerate(ordered, 1):
        length = len(pair.shape)
        if count == len(ordered) or reached * 1.2 <= length < len(ordered[count].shape):
            reached = length
            yield ordered[:count]


def _sample(ordered: Sequence[Pair], count: int) -> list[Pair]:
    """The shortest pairs, which are the surest evidence, and as many from among the rest."""
    return [*ordered[: count // 2], *spread(ordered[count // 2 :], count // 2)]
