"""Finding steps from pairs alone. `docs/discovery.md` explains the method."""

from iterdec.discovery.guessing import Learn
from iterdec.discovery.method import Discovery, Kind, discover
from iterdec.discovery.nesting import looks_compositional

__all__ = ["Discovery", "Kind", "Learn", "discover", "looks_compositional"]
