"""Greedy search that guesses the output from the input, and checks many tokens in one pass.

A step's output is mostly its input again. The model reads a guess, and gives its own choice after
each token of it. The guess is kept for as long as the two agree, so the result is greedy search's.
"""

import math
import sys
from collections.abc import Sequence
from itertools import cycle, islice

from iterdec.core.vocabulary import HALT, START, STOP
from iterdec.models.interface import Hypothesis
from iterdec.models.readers import Verifier

GROWTH = 2
"""A guess is this many times as long as the run that the output has just followed."""
LONGEST_GUESS = 60
FIRST_RUN = 3
MATCHES = (8, 3, 2, 1)
"""The lengths of the output's end that are looked for, when a guess has failed."""
LOOP = 24
"""An output whose last this many tokens repeat earlier ones is taken to be in a loop."""
OVER_MEAN = 1.2
"""Attention pads each guess to the longest, so none may be longer than this times the mean."""
FEWEST_LIVE = 0.8
"""Dropping rows copies every cache, so it waits until fewer than this share are unfinished."""


class Guesser:
    """Follows the place that an output seems to be copying, in its input or earlier in itself."""

    def __init__(self, source: Sequence[int]) -> None:
        self._ids = [*source, START]  # The output follows.
        self._text = ""  # The same, as far as it has been needed for searching.
        self._input_length = len(source)
        self._next, self._stride, self._run = 0, 1, FIRST_RUN
        self._furthest = 0

    def guess(self, most: int) -> list[int]:
        """The last token, and up to `most` that may follow it."""
        ids, at, size = self._ids, self._next, min(GROWTH * self._run, LONGEST_GUESS, most)
        if self._stride < 0:
            return [ids[-1], *reversed(ids[max(at + 1 - size, 0) : at + 1])]
        if at <= self._input_length:
            return [ids[-1], *ids[at : min(at + size, self._input_length)]]
        return [ids[-1], *islice(cycle(ids[at : at + size]), size)]  # It may be stuck in a loop.

    def follow(self, written: list[int]) -> None:
        """Take tokens, of which all but the last are as guessed."""
        self._ids += written
        at = self._next + self._stride * (len(written) - 1)
        if at <= self._input_length:
            self._furthest = max(self._furthest, at)
        if at >= 0 and self._ids[at] == written[-1]:
            self._next, self._run = at + self._stride, self._run + len(written)
        else:
            self._find_place()

    def _find_place(self) -> None:
        """After the longest match for the output's end, and if there are several, the next due."""
        self._text += "".join([chr(id_ % sys.maxunicode) for id_ in self._ids[len(self._text) :]])
        text, end = self._text, self._input_length
        if len(text) - end > LOOP and (at := text.rfind(text[-LOOP:], end, -1)) >= 0:
            self._next, self._stride, self._run = at + LOOP, 1, LOOP
            return
        for size in MATCHES:
            tail = text[-size:]
            if size >= len(text) - end:
                continue
            at = text.find(tail, max(self._furthest + 1 - size, 0), end)
            if at < 0:
                at = text.rfind(tail, 0, end)
            if at < 0:
                at = text.rfind(tail, end, -1)
            if at >= 0:
                self._next, self._stride, self._run = at + size, 1, size
                return
            if (at := text.rfind(tail[::-1], 0, end)) >= 0:
                self._next, self._stride, self._run = at - 1, -1, size
                return
        self._next, self._stride, self._run = min(self._furthest, end), 1, 0


class _Output:
    def __init__(self, source: Sequence[int], max_length: int) -> None:
        self._guesser, self._max_length, self._score = Guesser(source), max_length, 0.0
        self.ids: list[int] = []
        self.result: Hypothesis | None = None

    def guess(self) -> list[int]:
        return [] if self.result else self._guesser.guess(self._max_length - len(self.ids))

    def take(self, guess: list[int], choices: list[int], log_probs: list[float]) -> None:
        """Write the model's choices, up to the first that the guess did not foresee."""
        count = 1
        while count < len(guess) and choices[count - 1] == guess[count] != HALT:
            count += 1
        self.ids += choices[:count]
        self._score += sum(log_probs[:count])
        if self.ids[-1] in (STOP, HALT):
            self.result = Hypothesis(self.ids, self._score, complete=True)
        elif len(self.ids) > self._max_length:
            self.result = Hypothesis(self.ids[:-1], self._score, complete=False)
        else:
            self._guesser.follow(choices[:count])


def drafted(
    verifier: Verifier, inputs: Sequence[Sequence[int]], max_lengths: Sequence[int]
) -> list[Hypothesis]:
    """What `greedy` finds for these inputs, in fewer passes."""
    outputs = rows = [_Output(*pair) for pair in zip(inputs, max_lengths, strict=True)]
    while live := [row for row, output in enumerate(rows) if output.result is None]:
        if len(live) < FEWEST_LIVE * len(rows):
            verifier.select(live)
            rows = [rows[row] for row in live]
        guesses = [output.guess() for output in rows]
        longest = math.ceil(OVER_MEAN * sum(map(len, guesses)) / len(live))
        guesses = [guess[:longest] for guess in guesses]
        choices, log_probs = verifier.check(guesses, [len(output.ids) for output in rows])
        end = 0
        for output, guess in zip(rows, guesses, strict=True):
            start, end = end, end + len(guess)
            if guess:
                output.take(guess, choices[start:end], log_probs[start:end])
    return [output.result for output in outputs if output.result is not None]
