"""All that the rest of the package knows of a kind of model."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from boltons.iterutils import unique_iter

from iterdec.core.errors import InputError
from iterdec.core.settings import Overrides, Settings
from iterdec.core.steps import MAX_TOKENS, Example
from iterdec.core.vocabulary import Vocabulary

FEW_ROWS = 100
"""With fewer, every row is needed for training, and a tenth is too few to choose anything by."""
LOOKED_AT, MOST_FORMAL_WORDS = 2000, 60
RARE, MOST_RARE = 0.25, 0.05
"""Below this share of the usual count a token is rare, and at most this share of tokens may be."""
ATTENTION = ("layers", "feed_forward", "heads", "radius")


@dataclass(frozen=True)
class Pairs:
    """A user's pairs, from which a family chooses its settings."""

    examples: Sequence[Example]
    settings: Settings
    """As far as they are known."""
    has_budget: bool
    """Whether the user gave one."""

    @cached_property
    def kept(self) -> Sequence[Example]:
        """The different rows that are not too long."""
        rows, most = [*dict.fromkeys(self.examples)], self.settings.skip_longer
        return [one for one in rows if most is None or one.length <= most] or rows

    @cached_property
    def is_formal(self) -> bool:
        """Whether its tokens are few, and lack the long tail of rare ones that natural text has."""
        rows = self.kept[:: len(self.kept) // LOOKED_AT + 1]
        counts = Counter(word for one in rows for word in one.source)
        holders = Counter(word for one in rows for word in set(one.source))
        usual = sorted(counts.values())[len(counts) * 3 // 4] if counts else 0
        # An operator is rare beside its digits but is in many rows, and a slip is in hardly any.
        tail = sum(2 < holders[w] < len(rows) / 8 and n < RARE * usual for w, n in counts.items())
        words = max(len(counts), len({word for one in rows for word in one.answer}))
        return words <= MOST_FORMAL_WORDS and tail <= MOST_RARE * len(counts)

    @property
    def transcribes(self) -> bool:
        """Where the sides have different tokens, as letters and sounds do, a match is no copy."""
        return self.settings.notation.source != self.settings.notation.answer


@dataclass(frozen=True)
class Family:
    build: str
    """As `module:name`, what makes a `Model` from `(settings, vocabulary size, user's code)`."""
    settings: tuple[str, ...] = ()
    """Those that it reads, of the settings that not every family does."""
    check: Callable[[Settings], None] = lambda _: None
    """Refuses settings that cannot go together."""
    defaults: Overrides = field(default_factory=dict)
    promise: Callable[[Pairs], float] = lambda _: 0
    """How likely it is to win on these pairs, from 0 for no candidate to 1."""
    for_pairs: Callable[[Pairs], Overrides] = lambda _: {}
    for_found_steps: Overrides = field(default_factory=dict)
    copies: bool = False
    """Whether it can always write a word that it does not know."""
    thins_repeats: bool = False
    """Whether a row that a file repeats is trained on once for each doubling of its count."""
    is_searched: bool = False
    """Whether `study` finds the whole model, so that further updates add nothing."""
    vocabulary: type[Vocabulary] = Vocabulary
    longest: int = MAX_TOKENS
    """The most tokens on either side of a step that it can be trained on."""
    onnx: str | None = None
    """As `module:name`, its `shipping.layers.Writer`."""


def are_few(rows: Iterable[Example], fewest: int = FEW_ROWS) -> bool:
    """A row that is repeated counts once."""
    return len([*islice(unique_iter(rows), fewest)]) < fewest


def check_heads(settings: Settings) -> None:
    if settings.width % settings.heads:
        raise InputError(f"width ({settings.width}) must be a multiple of heads ({settings.heads})")


def check_float32(settings: Settings) -> None:
    if settings.precision != "float32":
        raise InputError(f"the {settings.model} trains in float32 only; omit the precision")


def allows_one_step(settings: Settings) -> bool:
    return settings.scheme in (None, "direct")


def check_one_step(settings: Settings) -> None:
    """For the families that have no steps, all of which train in float32."""
    check_float32(settings)
    if not allows_one_step(settings):
        raise InputError(f"the {settings.model} model answers in one step; pass --scheme direct")
