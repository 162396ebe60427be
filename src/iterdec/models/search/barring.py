"""Keep search from the tokens that an answer may not hold."""

from collections.abc import Sequence

import torch
from torch import Tensor

from iterdec.core.alphabet import Alphabet
from iterdec.core.kinds import SMALL, fold
from iterdec.core.vocabulary import RESERVED
from iterdec.models.interface import Decoder


def barred_words(alphabet: Alphabet, words: Sequence[str], has_cases: bool) -> Tensor:
    """[ids, 2] for a vocabulary's words: whether each is barred as it is, and as a capital."""
    capitals = (one.upper() if has_cases and fold(one)[1] == SMALL else one for one in words)
    pairs = zip(words, capitals, strict=True)
    rows = [[not alphabet.allows(one) for one in pair] for pair in pairs]
    return torch.tensor([[False, False]] * RESERVED + rows)


def with_unseen(barred: Tensor, alphabet: Alphabet, unseen: Sequence[dict[str, int]]) -> Tensor:
    """[rows, ids, 2], since the ids past the vocabulary are other words in each row."""
    more = torch.ones(len(unseen), max(map(len, unseen)), 2, dtype=torch.bool)
    for row, words in enumerate(unseen):
        for place, word in enumerate(words):
            more[row, place] = not alphabet.allows(word)
    return torch.cat([barred.expand(len(unseen), -1, -1), more], 1)


class BarredDecoder:
    """The other choices keep their scores, so an answer that a bar forced has a low confidence."""

    def __init__(self, decoder: Decoder, barred: Tensor) -> None:
        self._decoder, self._barred = decoder, barred

    def log_probs(self) -> Tensor:
        log_probs = self._decoder.log_probs()
        self._barred = self._barred.to(log_probs.device)
        writing = self.writing(self._barred)[:, : log_probs.shape[1]]
        return log_probs.masked_fill(writing, -torch.inf)

    def writing(self, words: Tensor) -> Tensor:
        return self._decoder.writing(words)

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        return self._decoder.advance(choices)

    def select(self, rows: Tensor) -> None:
        self._decoder.select(rows)
        self._barred = self._barred[rows]

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        return self._decoder.spell(index, choices)
