"""What a user's training rows show of the tokens that a model should read and may write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from iterdec.core.kinds import CAPITAL, SMALL, fold
from iterdec.core.notation import Notation
from iterdec.core.settings import Settings
from iterdec.core.steps import END, TAB, Example, Tokens, is_tag

FEW_COPIES, NEARLY_ALL = 0.05, 0.9
"""Shares of the answers' letters, digits and words that their sources hold too. Answers do not
copy below the first or, where the two sides are split differently, below the second."""


@dataclass(frozen=True)
class Alphabet:
    """It applies to prediction only. By default, it bars nothing but tags."""

    bars_tab: bool = False
    """Whether a tab only parts the columns of a source."""
    written: tuple[str, ...] | None = None
    """Where answers do not copy, all the tokens that they hold."""
    recased: dict[str, str] = field(default_factory=dict)
    """There, each letter that sources had only in its other case, and that one."""

    def read(self, tokens: Tokens) -> Tokens:
        return tuple(map(self.recased.get, tokens, tokens)) if self.recased else tokens

    def allows(self, token: str) -> bool:
        if self.written is not None:
            return token in self._written
        return not (is_tag(token) or (self.bars_tab and token == TAB))

    @cached_property
    def _written(self) -> frozenset[str]:
        return frozenset([*(self.written or ()), END])


def alphabet_of(read_rows: Callable[[], Sequence[Example]], settings: Settings) -> Alphabet | None:
    """The rows are read only if they can matter."""
    notation = settings.notation
    if notation.source_columns == 1 and notation.source == notation.answer == "words":
        return Alphabet() if notation.feature_columns else None
    examples, in_one_step = read_rows(), settings.scheme == "direct"
    written = {token for one in examples for part in (one.answer, *one.outputs) for token in part}
    if not (examples and in_one_step) or _answers_copy(examples, notation):
        return Alphabet(bars_tab=notation.source_columns > 1 and TAB not in written)
    read = {token for one in examples for token in one.source}
    letters = (token for token in sorted(read) if fold(token)[1] in (CAPITAL, SMALL))
    recased = {one.swapcase(): one for one in letters if one.swapcase() not in read}
    return Alphabet(
        written=tuple(sorted(written)), recased=recased if notation.source == "characters" else {}
    )


def _answers_copy(examples: Sequence[Example], notation: Notation) -> bool:
    if notation.source == notation.answer == "words":  # Even a translation copies a name.
        return True
    copied = total = 0
    for one in examples:
        source = set(map(str.lower, one.source))
        answer = [token.lower() for token in one.answer if len(token) > 1 or token.isalnum()]
        copied, total = copied + sum(map(source.__contains__, answer)), total + len(answer)
    return copied >= total * (FEW_COPIES if notation.source == notation.answer else NEARLY_ALL)
