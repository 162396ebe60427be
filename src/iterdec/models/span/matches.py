"""Where each point of an output can be copied from, and how far."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from iterdec.core.vocabulary import PAD, UNKNOWN
from iterdec.models.batching import EncodedStep
from iterdec.models.span.actions import take
from iterdec.models.span.attention import LONG

PAGE = 64
"""A long input's table grows as its square, so it is made for this many points at a time."""
KEPT_PAGES = 8
"""Enough for each program of a beam to keep its own."""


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

        self._size = PAGE if length > LONG else points
        last = (points - 1) // self._size
        self._after = {last: np.zeros((rows, 2, length), np.int16)}
        """For each page, the entry of the point that follows it."""
        longest = np.empty((rows, points), np.int64)
        for number in range(last, -1, -1):
            page, first = self._make_page(number), number * self._size
            self._after[number - 1] = page[:, 0].copy()
            longest[:, first : first + self._size] = page.max(axis=(2, 3)).clip(min=1)
        self._pages = {0: torch.from_numpy(page).flatten(2).to(device)}

        to_come, each = np.zeros((rows, points), np.float32), np.arange(rows, dtype=np.int64)
        for point in reversed(range(points - 1)):
            rest = to_come[each, point + longest[:, point]]
            to_come[:, point] = (outputs[:, point] != PAD) + rest
        self.to_come = torch.from_numpy(to_come).to(device)
        """[rows, points]: the fewest actions that finish from here."""
        # An unseen word must be copied. Where it cannot be, the loss is that of `UNKNOWN`.
        self.tokens = torch.from_numpy(np.where(outputs < vocabulary, outputs, UNKNOWN)).to(device)
        """[rows, points]: the id to emit."""

    def reach(self, points: Tensor) -> Tensor:
        """At [rows, beams] points, the longest valid copy from each forward and backward start."""
        if self._size >= self.tokens.shape[1]:
            return take(self._pages[0], points)
        reach = points.new_empty(*points.shape, 2 * self._inputs.shape[1], dtype=torch.int16)
        for row, beams in enumerate(points.tolist()):
            for beam, point in enumerate(beams):
                reach[row, beam] = self._page(point // self._size)[row, point % self._size]
        return reach

    def _page(self, number: int) -> Tensor:
        page = self._pages.pop(number, None)
        if page is None:
            page = torch.from_numpy(self._make_page(number)).flatten(2).to(self.tokens.device)
        self._pages[number] = page
        if len(self._pages) > KEPT_PAGES:
            del self._pages[next(iter(self._pages))]  # The one unused for longest.
        return page

    def _make_page(self, number: int) -> npt.NDArray[np.int16]:
        """[rows, points, direction, length]"""
        outputs = self._outputs[:, number * self._size : (number + 1) * self._size]
        after = self._after[number]
        page = np.zeros((*outputs.shape, *after.shape[1:]), np.int16)
        for point in reversed(range(outputs.shape[1])):
            equal = self._inputs[:, 1:-1] == outputs[:, point, None]
            page[:, point, 0, 1:-1] = equal * (after[:, 0, 2:] + 1)
            page[:, point, 1, 1:-1] = equal * (after[:, 1, :-2] + 1)
            after = page[:, point]
        return page
