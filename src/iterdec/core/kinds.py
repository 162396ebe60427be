"""A vocabulary whose ids also say what kind of token each is, even for one that it never saw."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from iterdec.core.steps import TAB, Tokens, is_tag
from iterdec.core.vocabulary import RESERVED, Vocabulary

OTHER, CAPITAL, SMALL, DIGIT, SPACE, PUNCTUATION, COLUMN, TAG = range(8)
KINDS = 8
PLACES = 2**20
"""An id is `kind * PLACES + word`. A capital is the same word as its small letter."""


@lru_cache(maxsize=4096)
def fold(token: str) -> tuple[str, int]:
    """A token's word and its kind. Only letters that change case both ways have a case."""
    if len(token) != 1:
        return token, TAG if is_tag(token) else OTHER
    if token == TAB:
        return token, COLUMN
    small, capital = token.lower(), token.upper()
    if small != capital and {small.upper(), capital.lower(), token} == {small, capital}:
        return small, SMALL if token == small else CAPITAL
    kinds = {"N": DIGIT, "Z": SPACE, "P": PUNCTUATION, "S": PUNCTUATION}
    return token, kinds.get(unicodedata.category(token)[0], OTHER)


class KindsVocabulary(Vocabulary):
    def add(self, words: Iterable[str]) -> None:
        super().add(fold(word)[0] for word in words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and super().__contains__(fold(word)[0])

    def encode(self, tokens: Sequence[str], unseen: dict[str, int]) -> list[int]:
        folded = list(map(fold, tokens))
        words = super().encode([word for word, _ in folded], unseen)
        return [kind * PLACES + word for word, (_, kind) in zip(words, folded, strict=True)]

    def decode(self, ids: Iterable[int], unseen: dict[str, int]) -> Tokens:
        """Of an id's kind, only whether it is a capital matters."""
        tokens: list[str] = []
        for kind, id_ in (divmod(one, PLACES) for one in ids):
            for word in super().decode([id_], unseen):
                is_capital = kind == CAPITAL and id_ >= RESERVED and fold(word)[1] == SMALL
                tokens.append(word.upper() if is_capital else word)
        return tuple(tokens)
