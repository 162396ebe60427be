"""What training found out about when to trust its model."""

from dataclasses import dataclass

from iterdec.core.trace import Trace
from iterdec.loop.familiarity import Familiarity
from iterdec.loop.reliability import Scaling


@dataclass(frozen=True)
class Calibration:
    scaling: Scaling
    familiarity: Familiarity

    def reliability(self, trace: Trace) -> float:
        return self.scaling.reliability(trace)
