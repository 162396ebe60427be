"""Filling tables with a network, where the values are too many for the pairs to show each entry."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from iterdec.core.steps import Example, Feedback, Tokens, without_end
from iterdec.discovery.grammar import Grammar, Table, arguments_of
from iterdec.discovery.reading import Pair, Reading
from iterdec.discovery.templates import Arguments
from iterdec.loop.predictor import Predictor
from iterdec.loop.step_model import StepModel

Learn = Callable[[Sequence[Example], int], StepModel]
"""Trains a fresh model on the examples' outputs, for a number of updates."""

Entry = tuple[str, Arguments]

UPDATES = 800
MOST_GUESSES = 60_000
BATCH = 1000


def fill_tables(
    grammar: Grammar,
    reading: Reading,
    pairs: Sequence[Pair],
    learn: Learn,
    say: Callable[[str], None],
) -> Grammar:
    """Trains on the known entries, and adds each guess that leads some pair to its answer."""
    known = [
        Example(reading.spell(rule, arguments), value, (value,))
        for rule, function in grammar.rules.items()
        if isinstance(function, Table)
        for arguments, value in function.entries.items()
        if value
    ]
    if not known:
        return grammar
    say(f"training a model on {len(known):,} single steps, to guess those that no pair shows")
    predictor = Predictor(learn(known, UPDATES), Feedback())
    guesses: dict[Entry, Tokens] = {}
    trial = grammar
    # A guess makes known the arguments of the rule around it, so each round goes a level up.
    while missing := _missing(trial, pairs)[: MOST_GUESSES - len(guesses)]:
        for start in range(0, len(missing), BATCH):
            entries = missing[start : start + BATCH]
            inputs = [reading.spell(*entry) for entry in entries]
            steps = predictor.step(inputs, [4 * len(one) + 16 for one in inputs])
            for entry, (step, _) in zip(entries, steps, strict=True):
                guesses[entry] = without_end(step.output)
            say(f"guessed {len(guesses):,} steps")
        trial = _with_entries(grammar, guesses)
    right = (pair for pair in pairs if trial.answer(pair) == pair.example.answer)
    used = (entry for pair in right for entry, _ in _entries(trial, pair))
    return _with_entries(grammar, {entry: guesses[entry] for entry in used if entry in guesses})


def _missing(grammar: Grammar, pairs: Sequence[Pair]) -> list[Entry]:
    entries = (entry for pair in pairs for entry, known in _entries(grammar, pair) if not known)
    return list(dict.fromkeys(entries))


def _entries(grammar: Grammar, pair: Pair) -> Iterator[tuple[Entry, bool]]:
    """The entries that a pair looks up, and whether each is there."""
    parse, values = grammar.parse(pair.shape), grammar.values(pair)
    for node in parse.nodes if parse.complete else ():
        function, arguments = grammar.rules[node.rule], arguments_of(node, values)
        if isinstance(function, Table) and arguments is not None:
            yield (node.rule, function.key(arguments)), function(arguments) is not None


def _with_entries(grammar: Grammar, entries: dict[Entry, Tokens]) -> Grammar:
    rules = dict(grammar.rules)
    for rule, function in rules.items():
        if isinstance(function, Table):
            added = {key: value for (one, key), value in entries.items() if one == rule}
            rules[rule] = replace(function, entries={**function.entries, **added})
    return Grammar(rules, grammar.bans)
