"""How far wrong answers are from right ones, what they confuse, and which are typical."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from statistics import median

from boltons.iterutils import bucketize

from iterdec.core.steps import Example, Tokens, Unit, differing, normalised, spell
from iterdec.evaluation.diagnosis import Failure

ALIGNED_TOKENS = 40
"""From the first difference on. Aligning more takes quadratic time, and finds mostly noise."""
CONFUSED_TOKENS = 4
CONFUSIONS = 10


@dataclass(frozen=True)
class TokenErrors:
    """The edits that turn each answer into the nearest right one, over the tokens of those."""

    tokens: int
    edits: int
    rate: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", self.edits / max(self.tokens, 1))


@dataclass(frozen=True)
class Confusion:
    """What answers had in place of the gold tokens. Either side may be empty."""

    gold: str
    answer: str
    examples: int


def compare(
    examples: Sequence[Example], answers: Sequence[Tokens], failures: Sequence[Failure], unit: Unit
) -> tuple[TokenErrors, list[Confusion], list[Failure]]:
    """Also the failures again, each with the commonest of its confusions that another has too."""
    rows = bucketize(
        (row for one in examples for row in (one, *one.alternatives)),
        lambda row: row.source,
        lambda row: normalised(row.answer, unit),
    )
    golds = {source: [*dict.fromkeys(own)] for source, own in rows.items()}
    tokens, edits, found = sum(map(len, answers)), 0, []
    for failure in failures:
        answer, own = answers[failure.number - 1], golds[examples[failure.number - 1].source]
        distance, gold = min((edit_distance(one, answer), one) for one in own)
        tokens, edits = tokens + len(gold) - len(answer), edits + distance
        found.append(_confused(gold, answer, unit) if answer else [])
    counts = Counter(pair for pairs in found for pair in pairs)
    marked = [
        replace(one, confusion=max(shared, key=counts.__getitem__, default=None))
        for one, pairs in zip(failures, found, strict=True)
        for shared in [[pair for pair in pairs if counts[pair] > 1]]
    ]
    commonest = [Confusion(*pair, count) for pair, count in counts.most_common(CONFUSIONS)]
    return TokenErrors(tokens, edits), commonest, marked


def typical(failures: Iterable[Failure]) -> list[Failure]:
    """The mistakes, taking the largest groups of like ones in turn, each from its median length."""
    mistakes = (one for one in failures if not one.listed)
    groups = bucketize(mistakes, lambda one: (one.status, one.confusion)).values()
    ranked = [pair for own in sorted(groups, key=len, reverse=True) for pair in _ranked(own)]
    return [one for _, one in sorted(ranked, key=lambda pair: pair[0])]


def edit_distance(left: Tokens, right: Tokens) -> int:
    """Levenshtein's, by Myers's algorithm, in which an integer's bits hold a column's changes."""
    places: dict[str, int] = defaultdict(int)
    for at, token in enumerate(left):
        places[token] |= 1 << at
    column = (1 << len(left)) - 1
    rises, falls = column, 0
    for token in right:
        equal = places[token] | falls
        level = (((equal & rises) + rises) ^ rises) | equal
        more, less = (falls | ~(level | rises)) << 1 | 1, (level & rises) << 1
        rises, falls = (less | ~(level | more)) & column, level & more & column
    return len(right) + rises.bit_count() - falls.bit_count()


def _ranked(group: list[Failure]) -> Iterable[tuple[int, Failure]]:
    usual = median(len(one.source) for one in group)
    return enumerate(sorted(group, key=lambda one: abs(len(one.source) - usual)))


def _confused(gold: Tokens, answer: Tokens, unit: Unit) -> list[tuple[str, str]]:
    wanted, given = differing(gold, answer)
    gold, answer = gold[wanted.start : wanted.stop], answer[given.start : given.stop]
    changes = SequenceMatcher(None, gold[:ALIGNED_TOKENS], answer[:ALIGNED_TOKENS]).get_opcodes()
    if max(len(gold), len(answer)) > ALIGNED_TOKENS:
        changes.pop()  # It may be due to the cut.
    pairs = (
        (spell(gold[start:stop], unit), spell(answer[first:last], unit))
        for kind, start, stop, first, last in changes
        if kind != "equal" and max(stop - start, last - first) <= CONFUSED_TOKENS
    )
    return [*dict.fromkeys(pairs)]
