"""What a file's text says of its tokens, which its examples do not show once they are split."""

from dataclasses import dataclass, field, replace

from iterdec.core.errors import counted
from iterdec.core.notes import note
from iterdec.core.steps import Example

STRAY_ROWS, STRAY_GAPS, STRAY_EDGES = 2, 0.05, 0.2
"""Odd white space is a slip in this many rows, or in this share of them."""


@dataclass
class Spacing:
    """A reader fills it in."""

    listed: set[str] = field(default_factory=set)
    """The roles of the columns that came as tokens already."""
    targets: int = 0
    line_ends: int = 0
    gaps: int = 0
    """Targets with anything but one space between two words."""
    edges: int = 0
    odd: dict[int, str] = field(default_factory=dict)
    """The targets that words would change, by their number from 0."""

    def count(self, target: str) -> None:
        inside = target.strip()
        if inside and target != " ".join(inside.split()):
            self.odd[self.targets] = target
        self.targets += 1
        self.line_ends += "\n" in inside
        self.gaps += inside != " ".join(inside.split())
        self.edges += inside != target and bool(inside)

    @property
    def matters(self) -> bool:
        """Whether the targets have white space that is meant, and that words would lose."""
        few = min(STRAY_ROWS, self.targets / 2)
        return (
            self.line_ends > 0
            or self.gaps > max(few, STRAY_GAPS * self.targets)
            or self.edges > max(few, STRAY_EDGES * self.targets)
        )

    def as_written(self, tests: list[Example]) -> list[Example]:
        """Pairs that were read by words, with the white space that is meant left in the answers."""
        odd = self.odd if self.matters and self.targets == len(tests) else {}
        return [
            replace(one, answer=tuple(odd[at].split(" "))) if at in odd else one
            for at, one in enumerate(tests)
        ]

    def note_loss(self, name: object) -> None:
        """For targets that are read by words."""
        if self.gaps or self.matters:
            note(
                f"{name}: answers are split into words, so none will have the line ends, tabs or "
                f"extra spaces in {counted(len(self.odd), 'target')}; "
                "to keep them, train with --tokens characters"
            )
