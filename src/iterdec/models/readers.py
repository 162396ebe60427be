"""A token model part of the way through its outputs, in the two forms that search takes."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from iterdec.core.vocabulary import HALT, PAD, START, STOP
from iterdec.models.ids import known, make_decodable, padded


class Reader(Protocol):
    """A model with whatever it caches for a batch of outputs."""

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        """Take padded tokens, [rows, count], that begin at the positions `firsts`, [rows].

        Returns the logits that follow each real one: [tokens, choices].
        """

    def select(self, rows: Tensor) -> None:
        """Keep these rows, in this order."""


class UncachedReader:
    """Runs the model over the whole prefix each time."""

    def __init__(self, model: Callable[[Tensor, Tensor], Tensor], source: Tensor) -> None:
        self._model, self._source, self._prefix = model, source, source[:, :0]

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        rows, columns = (tokens != PAD).nonzero(as_tuple=True)
        places = firsts[rows] + columns
        self._prefix = F.pad(self._prefix, (0, int(places.max()) + 1 - self._prefix.shape[1]))
        self._prefix[rows, places] = tokens[rows, columns]
        return self._model(self._source, self._prefix)[rows, places]

    def select(self, rows: Tensor) -> None:
        self._source, self._prefix = self._source[rows], self._prefix[rows]


class TokenDecoder:
    """A token model as a `Decoder`: each choice is an id."""

    def __init__(self, reader: Reader, source: Tensor, vocabulary: int) -> None:
        self._reader, self._vocabulary = reader, vocabulary
        self._written = torch.zeros_like(source[:, 0])
        self._last = self._written + START
        # Computed on demand, so that rows which the search drops cost nothing more.
        self._log_probs: Tensor | None = None

    def log_probs(self) -> Tensor:
        if self._log_probs is None:
            tokens = known(self._last, self._vocabulary)[:, None]
            self._log_probs = _log_probs(self._reader.read(tokens, self._written))
        return self._log_probs

    def writing(self, words: Tensor) -> Tensor:
        return words[..., 0]

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        self.log_probs()  # The reader must see every token.
        self._last, self._log_probs = choices, None
        complete = (choices == STOP) | (choices == HALT)
        self._written = self._written + ~complete
        return complete, self._written

    def select(self, rows: Tensor) -> None:
        self._reader.select(rows)
        self._last, self._written = self._last[rows], self._written[rows]
        if self._log_probs is not None:
            self._log_probs = self._log_probs[rows]

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        return list(choices)


class Verifier:
    """A batch of outputs that can each be read several tokens at a time, from any earlier point."""

    def __init__(self, reader: Reader, device: torch.device, vocabulary: int) -> None:
        self._reader, self._device, self._vocabulary = reader, device, vocabulary

    def check(
        self, tokens: Sequence[Sequence[int]], firsts: Sequence[int]
    ) -> tuple[list[int], list[float]]:
        """The likeliest id after each token, row after row, and its log-probability.

        A row's tokens replace all that it has read from position `firsts[row]` on. The start
        marker is at 0. A row may have no tokens.
        """
        ids = known(padded(tokens).to(self._device), self._vocabulary)
        logits = self._reader.read(ids, torch.tensor(firsts, device=self._device))
        log_probs, choices = _log_probs(logits).max(-1)
        return choices.tolist(), log_probs.tolist()

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows."""
        self._reader.select(torch.tensor(rows, device=self._device))


def _log_probs(logits: Tensor) -> Tensor:
    """Not normalised again, so that an output's score is its loss with the sign changed."""
    return make_decodable(logits.log_softmax(-1))
