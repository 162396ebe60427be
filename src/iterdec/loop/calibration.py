"""What training found out about when to trust its model."""

from collections.abc import Sequence
from dataclasses import dataclass

from iterdec.core.notation import Notation
from iterdec.core.steps import Example, spell
from iterdec.core.trace import Trace
from iterdec.loop.familiarity import Familiarity, learn_familiarity
from iterdec.loop.patterns import Patterns, learn_patterns
from iterdec.loop.reliability import Scaling, fit_scaling


@dataclass(frozen=True)
class Calibration:
    scaling: Scaling
    familiarity: Familiarity
    patterns: Patterns | None = None
    """Of answers that are split into characters."""

    def reliability(self, trace: Trace) -> float:
        chance = self.scaling.reliability(trace)
        doubt = self.patterns.doubt(spell(trace.answer, "characters")) if self.patterns else 1
        return chance * doubt / (chance * doubt + 1 - chance)


def calibrate(
    traces: Sequence[Trace], rights: Sequence[bool], rows: Sequence[Example], notation: Notation
) -> Calibration:
    """From the traces of held-out sources, whether each is right, and the training rows."""
    rows = list({one.source: one for one in rows}.values())
    # With nothing held out, only the number of rows bounds what is known.
    scaling = (
        fit_scaling(traces, rights) if traces else Scaling(most=(len(rows) + 1) / (len(rows) + 2))
    )
    patterns = None
    if notation.answer == "characters":
        patterns = learn_patterns([notation.spell_answer(one.answer) for one in rows])
    familiarity = learn_familiarity([one.source for one in rows], notation.source)
    return Calibration(scaling, familiarity, patterns)
