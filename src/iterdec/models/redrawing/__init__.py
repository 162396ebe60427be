"""Made-up steps, in which what the output only copies from the input is drawn again.

They teach a model that it does not matter what it copies.
"""

from collections.abc import Callable, Container, Iterator
from random import Random

from iterdec.core.kinds import KindsVocabulary
from iterdec.core.settings import Settings
from iterdec.core.task import DISCOVERED
from iterdec.core.vocabulary import STOP
from iterdec.models.batching import EncodedStep, StepTable
from iterdec.models.redrawing.letters import Letters
from iterdec.models.redrawing.surroundings import Surroundings
from iterdec.models.redrawing.words import CopiedWords

Redraw = Callable[[EncodedStep, Random], EncodedStep]


def redrawn(
    batches: Iterator[list[EncodedStep]],
    table: StepTable,
    exceptions: Container[tuple[int, ...]],
    settings: Settings,
    skip: int,
) -> Iterator[list[EncodedStep]]:
    """The batches from update `skip` on, with the settings' share of their steps drawn again."""
    redraw = _redraw(table, settings)
    for update, batch in enumerate(batches, skip):
        rng = Random(f"redraw {settings.seed} {update}")
        chosen = (
            rng.random() < settings.redraw and (*one.input,) not in exceptions for one in batch
        )
        yield [
            redraw(one, rng) if is_chosen else one
            for one, is_chosen in zip(batch, chosen, strict=True)
        ]


def changes_any(table: StepTable, settings: Settings) -> bool:
    """Whether redrawing does anything to a sample of the steps."""
    redraw, rng = _redraw(table, settings), Random(0)
    steps = (table[rng.randrange(len(table))] for _ in range(200))
    return any([*redraw(step, rng).input] != [*step.input] for step in steps)


def _redraw(table: StepTable, settings: Settings) -> Redraw:
    if any(step.output[-1] == STOP for step in table):
        return Surroundings(table, from_left=settings.scheme == DISCOVERED)
    words = CopiedWords(table)
    if not isinstance(table.vocabulary, KindsVocabulary):
        return words
    letters = Letters(table)
    return lambda step, rng: words(letters(step, rng), rng)
