"""How a run's sources and answers are written as text, where the two sides may differ."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from boltons.iterutils import bucketize

from iterdec.core.errors import InputError
from iterdec.core.steps import MAX_TOKENS, TAB, TOO_LONG, Tokens, Unit, is_tag, spell, tokenise
from iterdec.core.tags import regrouped, split_tags

Names = str | tuple[str, ...]
"""Of one column, or of several."""


def listed(names: str | Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(() if names is None else names)


@dataclass(frozen=True)
class Notation:
    """As text, a source of several columns has tabs between them, and the features last."""

    source: Unit = "words"
    """That of a step's input too."""
    answer: Unit = "words"
    """That of a step's output too."""
    source_columns: int = 1
    feature_columns: int = 0
    nested_tags: bool = False
    """Whether brackets group the tags of those."""
    decomposed: bool = False
    """Whether characters are split into their parts."""

    @property
    def columns(self) -> int:
        return self.source_columns + self.feature_columns

    @property
    def is_plain(self) -> bool:
        """Whether sources and answers are written alike, so that an answer could be a source."""
        return self.source == self.answer and self.columns == 1

    def read_source(self, text: str) -> Tokens:
        if isinstance(text, str) and self.is_blank(text):
            return ()
        if self.columns == 1 or not isinstance(text, str):
            return self._split(text, self.source)
        cells = text.split(TAB, self.columns)
        if len(cells) != self.columns:
            found = "more" if len(cells) > self.columns else len(cells)
            last = ", the features last" * bool(self.feature_columns)
            raise InputError(
                f"expected {self.columns} columns but found {found}; "
                f"give the run's source columns with tabs between them{last}"
            )
        tokens = list(self._split(cells[0], self.source))
        for cell in cells[1 : self.source_columns]:
            tokens += [TAB, *self._split(cell, self.source)]
        for number, cell in enumerate(cells[self.source_columns :], 1):
            tokens += [sys.intern(TAB * number + tag) for tag in split_tags(cell, self.nested_tags)]
        if len(tokens) > MAX_TOKENS:
            raise InputError(TOO_LONG)
        return tuple(tokens)

    def is_blank(self, text: str) -> bool:
        """Whether a source has no text, whatever its features."""
        count = self.source_columns if self.feature_columns else None
        return not "".join(text.split(TAB, self.columns)[:count]).strip()

    def read_answer(self, text: str) -> Tokens:
        return self._split(text, self.answer)

    def spell_source(self, tokens: Sequence[str]) -> str:
        if self.nested_tags:
            columns = bucketize(filter(is_tag, tokens), lambda tag: tag.count(TAB), str.lstrip)
            tags = (TAB * number + tag for number in columns for tag in regrouped(columns[number]))
            tokens = [*(one for one in tokens if not is_tag(one)), *tags]
        return spell(tokens, self.source)

    def spell_answer(self, tokens: Sequence[str]) -> str:
        return spell(tokens, self.answer)

    def joined(self, cells: list[str]) -> str:
        """The text of a source, from its cells in a table."""
        if len(cells) > 1 and any(TAB in cell for cell in cells):
            raise InputError("a cell holds a tab, which would pass for a new column; replace it")
        return TAB.join(cells)

    def _split(self, text: str, unit: Unit) -> Tokens:
        tokens = tokenise(text, unit)
        if not self.decomposed or unit == "words":
            return tokens
        if len(parts := unicodedata.normalize("NFD", "".join(tokens))) > MAX_TOKENS:
            raise InputError(TOO_LONG)
        return tuple(map(sys.intern, parts))
