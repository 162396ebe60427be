"""Filling tables with a network, where the values are too many for the pairs to show each entry."""

from collections.abc import Callable, Sequence

from iterdec.core.steps import Example, Feedback, Tokens, without_end
from iterdec.discovery.grammar import Entry, Grammar, Table
from iterdec.discovery.reading import Pair, Reading
from iterdec.loop.predictor import Predictor
from iterdec.loop.step_model import StepModel

Learn = Callable[[Sequence[Example], int], StepModel]
"""Trains a fresh model on the examples' outputs, for a number of updates."""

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
    used = (entry for pair in filter(trial.explains, pairs) for entry, _ in trial.lookups(pair))
    return _with_entries(grammar, {entry: guesses[entry] for entry in used if entry in guesses})


def _missing(grammar: Grammar, pairs: Sequence[Pair]) -> list[Entry]:
    lookups = (one for pair in pairs for one in grammar.lookups(pair))
    return list(dict.fromkeys(entry for entry, table in lookups if entry[1] not in table.entries))


def _with_entries(grammar: Grammar, entries: dict[Entry, Tokens]) -> Grammar:
    for rule, old in grammar.rules.items():
        if isinstance(old, Table):
            added = {key: value for (one, key), value in entries.items() if one == rule}
            new = Table({**old.entries, **added}, old.symmetric, old.guessed.union(added))
            grammar = grammar.changed(rule, new)
    return grammar
