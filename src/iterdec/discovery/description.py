"""What discovery found, in a few lines for the user."""

from collections.abc import Iterator

from iterdec.core.errors import quoted
from iterdec.core.notation import Notation
from iterdec.discovery.method import Discovery

KINDS_SHOWN = 8


def describe(found: Discovery, notation: Notation) -> Iterator[str]:
    text = notation.spell_source
    share = found.explained * 1000 // found.pairs / 10
    yield f"found steps that explain {found.explained:,} of {found.pairs:,} pairs ({share}%)"
    for kind in found.kinds[:KINDS_SHOWN]:
        example = f"{quoted(text(kind.before))} -> {quoted(text(kind.after))}"
        yield f"  {kind.count:>9,}  {quoted(text(kind.pattern)):<24} as in {example}"
    if len(found.kinds) > KINDS_SHOWN:
        yield f"  {'':9}  and {len(found.kinds) - KINDS_SHOWN:,} rarer kinds"
    if one := found.unexplained:
        place = f", on line {one.line}" if one.line else ""
        pair = (
            f"{quoted(text(one.source), 100)} -> {quoted(notation.spell_answer(one.answer), 100)}"
        )
        yield f"  one that they do not explain{place}: {pair}"
