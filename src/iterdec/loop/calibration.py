"""What training found out about when to trust its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    traces: Sequence[Trace],
    rights: Sequence[bool],
    rows: Sequence[Example],
    notation: Notation,
    earlier: Calibration | None = None,
) -> Calibration:
    """From the traces of held-out sources, whether each is right, and the training rows.

    With no such traces, the scaling is that of the `earlier` run which this one started from.
    """
    rows = list({one.source: one for one in rows}.values())
    if traces:
        scaling = fit_scaling(traces, rights)
    else:
        scaling = earlier.scaling if earlier else Scaling()
        scaling = replace(scaling, most=min(scaling.most, (len(rows) + 1) / (len(rows) + 2)))
    patterns = None
    if notation.answer == "characters":
        patterns = learn_patterns([notation.spell_answer(one.answer) for one in rows])
    familiarity = learn_familiarity([one.source for one in rows], notation.source)
    return Calibration(scaling, familiarity, patterns)
