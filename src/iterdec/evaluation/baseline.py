"""The score to beat with no model: look a source up in the training file, or else copy it."""

from collections.abc import Sequence

from iterdec.core.steps import TAB, Example
from iterdec.evaluation.scores import Score
from iterdec.loop.known import KnownRows


def look_up_else_copy(known: KnownRows, examples: Sequence[Example]) -> Score:
    spell = known.notation.spell_answer
    rights = (
        _answer(known, one) in (spell(row.answer) for row in (one, *one.alternatives))
        for one in examples
    )
    return Score(len(examples), sum(rights))


def _answer(known: KnownRows, example: Example) -> str:
    notation = known.notation
    if traces := known.traces(example.source):
        return notation.spell_answer(traces[0].answer)
    text = notation.spell_source(example.source)
    text = text.partition(TAB)[0] if notation.columns > 1 else text
    return " ".join(text.split()) if notation.answer == "words" else text
