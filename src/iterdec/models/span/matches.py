"""Where each point of an output can be copied from, and how far."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from iterdec.core.vocabulary import PAD, UNKNOWN
from iterdec.models.batching import EncodedStep


class Matches:
    """What can be written at each point of each output. Outputs are padded past their end."""

    def __init__(
        self, steps: Sequence[EncodedStep], length: int, vocabulary: int, device: torch.device
    ) -> None:
        """`length` is that of the encoded inputs, whose position 0 is a marker."""
        rows, points = len(steps), max(len(step.output) for step in steps) + 1
        self._inputs = np.full((rows, length), -1, np.int64)
        self._outputs = outputs = np.full((rows, points), PAD, np.int64)
        for row, step in enumerate(steps):
            self._inputs[row, 1 : len(step.input) + 1] = step.input
            outputs[row, : len(step.output)] = step.output

        to_come, each = np.zeros((rows, points), np.float32), np.arange(rows, dtype=np.int64)
        ahead, back = runs = np.zeros((2, rows, length), np.int16)
        for point in reversed(range(points - 1)):
            equal = self._inputs[:, 1:-1] == outputs[:, point, None]
            ahead[:, 1:-1], back[:, 1:-1] = equal * (ahead[:, 2:] + 1), equal * (back[:, :-2] + 1)
            rest = to_come[each, point + runs.max(axis=(0, 2)).clip(min=1)]
            to_come[:, point] = (outputs[:, point] != PAD) + rest
        self.to_come = torch.from_numpy(to_come).to(device)
        """[rows, points]: the fewest actions that finish from here."""
        # An unseen word must be copied. Where it cannot be, the loss is that of `UNKNOWN`.
        self.tokens = torch.from_numpy(np.where(outputs < vocabulary, outputs, UNKNOWN)).to(device)
        """[rows, points]: the id to emit."""

    def reach(self, points: Tensor) -> Tensor:
        """At [rows, beams] points, the longest valid copy from each forward and backward start."""
        # Found anew each time, since a table for all points grows as the square of a long input.
        wanted = points.cpu().numpy()
        equal = self._inputs[:, None] == np.take_along_axis(self._outputs, wanted, 1)[..., None]
        reach = np.stack([equal, equal], axis=2).astype(np.int16)
        going, size = np.stack(reach.nonzero()), 1
        while going.size:
            row, beam, backward, start = going
            following = self._inputs[row, start + size * (1 - 2 * backward)]
            going = going[:, following == self._outputs[row, wanted[row, beam] + size]]
            reach[*going] = size = size + 1
        return torch.from_numpy(reach).flatten(2).to(points.device)
