"""The built-in families of models. Adding one takes a `Family` and a row of `FAMILIES`.

Nothing here imports torch, so that settings can be checked before anything slow is loaded.
"""

from iterdec.core.errors import unknown_name
from iterdec.core.plugins import names_code
from iterdec.core.settings import Settings
from iterdec.models.families import baselines, cursors, span, tagger, transducer
from iterdec.models.families.family import Family

FAMILIES = {
    "transducer": transducer.FAMILY,
    "tagger": tagger.FAMILY,
    "span": span.FAMILY,
    "cursors": cursors.FAMILY,
    "transformer": baselines.TRANSFORMER,
    "rnn": baselines.RNN,
}

USERS_OWN = Family("iterdec.models.user_code:build")


def family_of(settings: Settings) -> Family:
    """Settings that the family cannot take are refused."""
    if names_code(settings.model):
        return USERS_OWN
    if settings.model not in FAMILIES:
        raise unknown_name("model", settings.model, FAMILIES)
    FAMILIES[settings.model].check(settings)
    return FAMILIES[settings.model]


def readers_of(setting: str) -> list[str]:
    """The families that read a setting."""
    return [name for name, family in FAMILIES.items() if setting in family.settings] or [*FAMILIES]


def uses(model: str, setting: str) -> bool:
    """A user's model may read any setting."""
    return model not in FAMILIES or model in readers_of(setting)
