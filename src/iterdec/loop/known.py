"""The answers that a user's training file gives. They come before the network's."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import tee
from typing import Self

from iterdec.core.notation import Notation
from iterdec.core.steps import END, Example, Tokens, Unit, normalised
from iterdec.core.trace import Trace, TraceStep

Decode = Callable[[Iterable[Tokens]], Iterable[list[Trace]]]


@dataclass(frozen=True)
class Table:
    """Held as joined tokens, since half a million tuples of them would take seconds to load."""

    answers: dict[str, str] = field(default_factory=dict)
    """Each source's commonest answer, or on a tie its first."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """For a source with several rows, how many give each answer, the commonest first."""
    recased: dict[str, str] = field(default_factory=dict)
    """The letters that the network reads in their other case, as the look-up then does."""

    @classmethod
    def of(cls, rows: Iterable[Example], notation: Notation) -> Self:
        answers: dict[str, str] = {}
        repeated: dict[str, Counter[str]] = {}
        for row in rows:
            source = _joined(row.source, notation.source)
            answer = _joined(row.answer, notation.answer)
            if source not in answers:
                answers[source] = answer
            elif source in repeated:
                repeated[source][answer] += 1
            else:
                repeated[source] = Counter([answers[source], answer])
        counts = {source: dict(own.most_common()) for source, own in repeated.items()}
        return cls(answers | {source: next(iter(own)) for source, own in counts.items()}, counts)

    def corrected_by(self, new: "Table") -> "Table":
        kept = {source: own for source, own in self.counts.items() if source not in new.answers}
        return Table(self.answers | new.answers, kept | new.counts)


@dataclass(frozen=True)
class KnownRows:
    table: Table
    notation: Notation

    def __contains__(self, source: Tokens) -> bool:
        return self._key(source) in self.table.answers

    def traces(self, source: Tokens) -> list[Trace]:
        """One of a single step for each of a source's answers, the commonest first."""
        counts, unit, found = self._counts(source), self.notation.answer, []
        rows = sum(counts.values())
        for text, count in counts.items():
            answer = normalised(tuple(text.split() if unit == "words" else text), unit)
            step = TraceStep(source, (*answer, END), math.log(count / rows))
            found.append(Trace(source, (step,), answer, "halted", share=count / rows))
        return found

    def nbest(
        self, sources: Iterable[Tokens], decode: Decode, count: int = 1, steps: bool = False
    ) -> Iterator[list[Trace]]:
        """The file's answers, and then those of `decode`.

        That gets a known source only for runners-up, or for its `steps`, which are kept if they
        lead to the file's answer.
        """
        ahead, behind = tee(sources)
        skips = count == 1 and not steps
        found = decode(() if skips and source in self else source for source in ahead)
        for traces, source in zip(found, behind, strict=True):
            if known := self.traces(source):
                rest = {one.answer: one for one in traces if one.status == "halted"}
                known = [replace(one, steps=rest.pop(one.answer, one).steps) for one in known]
                traces = [*known, *rest.values()][:count]
            yield traces

    def reliability(self, trace: Trace) -> float:
        """For a known source. Of an answer that none of its rows gives, the most that it can be."""
        doubt = self._ambiguity / (sum(self._counts(trace.source).values()) + 1)
        doubt = max(doubt, 1 / (self._rows + 2))
        return trace.share * (1 - doubt) if trace.known else doubt

    def _key(self, source: Tokens) -> str:
        key, recased = _joined(source, self.notation.source), self.table.recased
        if key in self.table.answers or not recased:
            return key
        return "".join(map(recased.get, source, source))

    def _counts(self, source: Tokens) -> dict[str, int]:
        if (key := self._key(source)) not in self.table.answers:
            return {}
        return self.table.counts.get(key) or {self.table.answers[key]: 1}

    @cached_property
    def _rows(self) -> int:
        counts = self.table.counts.values()
        return len(self.table.answers) + sum(sum(own.values()) - 1 for own in counts)

    @cached_property
    def _ambiguity(self) -> float:
        """The chance that a source has several answers.

        In running text, the repeated sources are a fair sample. A lexicon repeats a source only to
        give another answer, so as far as repeats disagree, the share is that among all sources.
        """
        counts = self.table.counts.values()
        several = sum(len(own) > 1 for own in counts)
        of_repeated = several / max(len(counts), 1)
        return of_repeated * (1 - of_repeated + several / len(self.table.answers))


def _joined(tokens: Tokens, unit: Unit) -> str:
    return (" " if unit == "words" else "").join(tokens)
