"""What a file's text says of its tokens, which its examples do not show once they are split."""

from dataclasses import dataclass, field

from iterdec.core.errors import counted
from iterdec.core.notes import note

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

    def count(self, target: str) -> None:
        inside = target.strip()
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

    def note_loss(self, name: object) -> None:
        """For targets that are read by words."""
        if self.gaps or self.matters:
            note(
                f"{name}: answers are split into words, so the line ends, tabs or extra spaces in "
                f"{counted(max(self.gaps, self.edges), 'target')} are neither learned nor scored; "
                "to keep them, train with --tokens characters"
            )
