"""Examples so long that they decide how much time and memory training takes."""

from collections.abc import Iterator

from iterdec.core.errors import quoted
from iterdec.core.settings import Settings
from iterdec.core.steps import Example, spell
from iterdec.tasks.splits import Splits

TIMES_USUAL = 5
"""An outlier is over this many times as long as nine in ten examples are."""
NOTICEABLE_SHARE = 0.25
"""Outliers are worth a warning if they cost this share of what the others cost together."""
LINEAR_TOKENS = 256
"""Past about this length, an example's cost grows with its square."""


def warn_of_outliers(splits: Splits, settings: Settings) -> Iterator[str]:
    lengths = sorted(one.length for one in splits.train + splits.valid if one.line)
    usual = TIMES_USUAL * lengths[(len(lengths) - 1) * 9 // 10] if lengths else 0
    costs = {True: 0.0, False: 0.0}
    for length in lengths:
        costs[length > usual] += length * (1 + length / LINEAR_TOKENS)
    if costs[True] > NOTICEABLE_SHARE * costs[False]:
        count = sum(length > usual for length in lengths)
        others, them = (
            (f", and {count - 1:,} more are as unusual", "them") if count > 1 else ("", "it")
        )
        yield (
            f"warning: {_longest(splits, settings)}{others}, which slows training; "
            f"--skip-longer {usual} leaves {them} out"
        )


def memory_remedy(splits: Splits, settings: Settings) -> str:
    batch = "--batch-steps" if settings.batch_steps else "--batch-tokens"
    return (
        f"The longest example, {_longest(splits, settings)}; "
        f"leave long ones out with --skip-longer, or lower {batch} or --width"
    )


def _longest(splits: Splits, settings: Settings) -> str:
    def described(example: Example, file: str) -> str:
        place = f"line {example.line}{file} " if example.line else ""
        source = quoted(spell(example.source, settings.tokens))
        return f"{place}({source}) has {example.length:,} tokens"

    train, valid = (max(part, key=lambda one: one.length) for part in (splits.train, splits.valid))
    if train.length >= valid.length:
        return described(train, "")
    return described(valid, f" of {settings.valid}" if settings.valid else "")
