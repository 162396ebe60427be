"""Dates in several formats, each with its ISO form."""

from datetime import date, timedelta
from random import Random

FORMATS = ("%d.%m.%Y", "%m/%d/%Y", "%Y%m%d", "%d %b %Y")


def messy_dates(count, seed=0):
    rng = Random(seed)
    days = (date(1950, 1, 1) + timedelta(day) for day in rng.sample(range(29_000), count))
    return [(day.strftime(rng.choice(FORMATS)), day.isoformat()) for day in days]
