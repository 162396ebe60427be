"""A warning, before training, that test examples need a kind of step that it will never show."""

from collections import Counter
from collections.abc import Iterator, Sequence

from iterdec.core.errors import quoted
from iterdec.core.notation import Notation
from iterdec.core.steps import Example, Scheme, Step, Tokens, differing, without_end
from iterdec.evaluation.diagnosis import gold_steps
from iterdec.tasks.splits import Tests

EXAMPLES_TRIED, TOKENS_TRIED = 50, 200_000
"""Of each test set."""
LEAST_SHARE = 0.1
TIMES_CHANCE = 10
"""By how much a set's new steps must outnumber what training's own rare steps would predict."""


def kind_of(step: Step) -> Tokens:
    """What it writes that it cannot have copied from the part of its input that it changes."""
    output = without_end(step.output)
    read, written = differing(step.input, output)
    old = set(step.input[read.start : read.stop])
    return tuple(token for token in output[written.start : written.stop] if token not in old)


def warn_of_new_steps(
    kinds: Counter[Tokens], scheme: Scheme, tests: Tests, notation: Notation
) -> Iterator[str]:
    """`kinds` counts the training steps."""
    by_chance = sum(count == 1 for count in kinds.values()) / kinds.total()
    for name, examples in tests.items():
        golds = [*_tried(scheme, examples)]
        firsts = (next((one for one in gold if kind_of(one) not in kinds), None) for gold in golds)
        new = [step for step in firsts if step]
        expected = by_chance * sum(map(len, golds))
        if len(new) > max(LEAST_SHARE * len(golds), TIMES_CHANCE * expected):
            yield (
                f"warning: {len(new):,} of {len(golds):,} examples tried from the test set "
                f"{name!r} need a kind of step that training never shows, such as "
                f"{_change(new[0], notation)}; add training examples that have it"
            )
            return


def _tried(scheme: Scheme, examples: Sequence[Example]) -> Iterator[list[Step]]:
    tokens = 0
    for example in examples[:EXAMPLES_TRIED]:
        if tokens < TOKENS_TRIED and (steps := gold_steps(scheme, example)):
            tokens += sum(len(step.input) for step in steps)
            yield steps


def _change(step: Step, notation: Notation) -> str:
    sides = step.input, without_end(step.output)
    texts = (
        notation.spell_answer(side[part.start : part.stop])
        for side, part in zip(sides, differing(*sides), strict=True)
    )
    return " -> ".join(quoted(text if len(text) <= 30 else f"…{text[-29:]}") for text in texts)
