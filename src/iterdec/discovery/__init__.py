"""Finding steps from pairs alone."""

from iterdec.discovery.description import describe
from iterdec.discovery.guessing import Learn
from iterdec.discovery.method import Discovery, Kind, discover
from iterdec.discovery.nesting import looks_compositional

__all__ = ["Discovery", "Kind", "Learn", "describe", "discover", "looks_compositional"]
