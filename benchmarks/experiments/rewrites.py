"""A generated sheet of character-level rewrites: names reordered and recased, dates reformatted."""

from datetime import date, timedelta
from random import Random

ONSETS = [*"bcdfghjklmnprstvwz", "br", "ch", "gr", "sh", "st", "th"]
VOWELS = [*"aeiouaeio", "ai", "ea", "ee", "ie", "oo"]
CODAS = ["", "", "", *"nrlsmt", "ll", "nn", "rd", "ck"]


def draw_name(rng: Random) -> str:
    """Made-up syllables, so that held-out names cannot be remembered."""
    syllables = (rng.choice(ONSETS) + rng.choice(VOWELS) for _ in range(rng.randint(1, 3)))
    return "".join(syllables) + rng.choice(CODAS)


def draw_row(rng: Random) -> tuple[str, str]:
    """Such as `BRAILO, keten; 1987-03-09` and `Keten Brailo (9 March 1987)`."""
    given, family = draw_name(rng), draw_name(rng)
    day = date(1930, 1, 1) + timedelta(rng.randrange(90 * 365))
    return (
        f"{family.upper()}, {given}; {day.isoformat()}",
        f"{given.title()} {family.title()} ({day.day} {day:%B} {day.year})",
    )
