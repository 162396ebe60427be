"""Each token's word and kind as tables, for the models that have a `KindsVocabulary`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from iterdec.core.kinds import OTHER, SMALL, fold
from iterdec.core.vocabulary import RESERVED, Vocabulary

PLANES = 0x20000
"""Unicode has no letter with a case, and no digit, space or mark, past this code point."""


@dataclass(frozen=True)
class Folding:
    """For each id of a file's vocabulary, what `fold` says, so that a client need not know it."""

    words: npt.NDArray[np.int32]
    kinds: npt.NDArray[np.int32]
    capitals: npt.NDArray[np.int32]

    @classmethod
    def added_to(cls, vocabulary: Vocabulary) -> Self:
        """Adds every character that has a kind. Any token that is then unseen has none."""
        vocabulary.add(one for one in map(chr, range(PLANES)) if fold(one)[1] != OTHER)
        words, kinds = zip(*map(fold, vocabulary.words), strict=True)
        capitals = [one.upper() if fold(one)[1] == SMALL else one for one in vocabulary.words]
        ids = ([*range(RESERVED), *vocabulary.encode(one, {})] for one in (words, capitals))
        small, capital = (np.array(one, np.int32) for one in ids)
        return cls(small, np.array([OTHER] * RESERVED + list(kinds), np.int32), capital)
