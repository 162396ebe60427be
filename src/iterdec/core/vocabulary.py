"""Words to ids and back."""

from collections.abc import Iterable, Sequence

from iterdec.core.steps import END, Tokens

# These have no spelling, so a user's own `<pad>` or `<unk>` is an ordinary word.
PAD, UNKNOWN, START, STOP, HALT = range(5)
RESERVED = 5


class Vocabulary:
    """The words seen in training. An output's ids close with `HALT` for `END`, or else `STOP`."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        self.words: list[str] = []
        self._ids = {END: HALT}
        self.add(words)

    def add(self, words: Iterable[str]) -> None:
        for word in words:
            if word not in self._ids:
                self._ids[word] = len(self)
                self.words.append(word)

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def encode(self, tokens: Sequence[str], unseen: dict[str, int]) -> list[int]:
        """Ids for tokens. Each unseen word gets an id of its own past the end, kept in `unseen`.

        Models embed all such ids as `UNKNOWN`, but can copy them, and no two are equal.
        """
        try:
            return list(map(self._ids.__getitem__, tokens))
        except KeyError:
            known, size = self._ids.get, len(self)
            return [known(one) or unseen.setdefault(one, size + len(unseen)) for one in tokens]

    def decode(self, ids: Iterable[int], unseen: dict[str, int]) -> Tokens:
        words = (*self.words, *unseen) if unseen else self.words
        return tuple([END if id_ == HALT else words[id_ - RESERVED] for id_ in ids if id_ != STOP])
