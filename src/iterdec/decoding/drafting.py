"""Greedy search that guesses the output from the input, and checks many tokens in one pass.

A step's output is mostly its input again. The model reads a guess, and gives its own choice after
each token of it. The guess is kept for as long as the two agree, so the result is greedy search's.
"""

from collections.abc import Sequence

from iterdec.data.vocabulary import HALT, START, STOP
from iterdec.decoding.search import Hypothesis
from iterdec.models.interface import Verifier

GROWTH = 3
"""A guess is this many times as long as the run of the input that the output has just followed."""
LONGEST_GUESS = 48
FEWEST_LIVE = 0.7
"""Dropping rows copies every cache, so it waits until fewer than this share are unfinished."""


class _Output:
    """An output under way, and the place in the input that it seems to be copying."""

    def __init__(self, source: Sequence[int], max_length: int) -> None:
        self._source, self._max_length = list(source), max_length
        self.ids: list[int] = []
        self._score = 0.0
        self.result: Hypothesis | None = None
        self._next, self._stride, self._run = 0, 1, 1
        self._furthest = 0

    def guess(self) -> list[int]:
        """The last token, which the model has yet to read, and what may follow it."""
        if self.result is not None:
            return []
        size = min(GROWTH * self._run, LONGEST_GUESS, self._max_length - len(self.ids))
        if self._stride == 1:
            ahead = self._source[self._next : self._next + size]
        else:
            ahead = self._source[max(self._next + 1 - size, 0) : self._next + 1][::-1]
        return [self.ids[-1] if self.ids else START, *ahead]

    def take(self, guess: list[int], choices: list[int], log_probs: list[float]) -> None:
        """Write the model's choices, up to the first that the guess did not foresee."""
        agreed = 0
        while agreed + 1 < len(guess) and choices[agreed] == guess[agreed + 1]:
            agreed += 1
        self.ids += choices[: agreed + 1]
        self._score += sum(log_probs[: agreed + 1])
        if self.ids[-1] in (STOP, HALT):
            self.result = Hypothesis(self.ids, self._score, complete=True)
        elif len(self.ids) > self._max_length:
            self.result = Hypothesis(self.ids[:-1], self._score, complete=False)
        else:
            self._next += self._stride * agreed
            self._run += agreed
            self._follow(self.ids[-1])

    def _follow(self, token: int) -> None:
        source, at = self._source, self._next
        self._furthest = max(self._furthest, at)
        if not (0 <= at < len(source) and source[at] == token):
            behind = at - 2 * self._stride
            if self._run and 0 <= behind < len(source) and source[behind] == token:
                at, self._stride, self._run = behind, -self._stride, 0
            elif token in source:
                at, self._stride, self._run = self._nearest(token), 1, 0
            else:
                self._run = 0
                return
        self._next, self._run = at + self._stride, self._run + 1

    def _nearest(self, token: int) -> int:
        """Its first place in what is yet to be copied, or else its last before that."""
        try:
            return self._source.index(token, self._furthest)
        except ValueError:
            return len(self._source) - 1 - self._source[::-1].index(token)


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
        choices, log_probs = verifier.check(guesses, [len(output.ids) for output in rows])
        end = 0
        for output, guess in zip(rows, guesses, strict=True):
            start, end = end, end + len(guess)
            if guess:
                output.take(guess, choices[start:end], log_probs[start:end])
    return [output.result for output in outputs if output.result is not None]
