"""From settings, and any code of the user's, to a network."""

from pkgutil import resolve_name

import torch

from iterdec.core.errors import InputError
from iterdec.core.plugins import names_code
from iterdec.core.settings import Settings
from iterdec.models.families import family_of
from iterdec.models.interface import Model
from iterdec.models.user_code import UserCode


def build_model(settings: Settings, vocabulary: int, code: UserCode) -> Model:
    """A new model on the CPU, seeded without disturbing the caller's random numbers."""
    for kind in "model", "positions":
        name, given = getattr(settings, kind), getattr(code, kind) is not None
        if names_code(name) and not given:
            raise InputError(f"this run needs your code; pass it again with --{kind} {name}")
        if given and not names_code(name):
            raise InputError(f"this run has the built-in {kind} {name}; omit --{kind}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return resolve_name(family_of(settings).build)(settings, vocabulary, code)
