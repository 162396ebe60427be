"""The task of the run in python/: it moves a row's letters behind the bar, one a step."""

import iterdec


def step(row):
    bar = row.index("|")
    moved = [*row[1 : bar + 1], row[0], *row[bar + 1 :]]
    return moved if bar > 1 else [*moved[1:], iterdec.END]


task = iterdec.make_task(
    lambda rng: [*rng.choices("abcdef", k=rng.randint(2, 4)), "|"], step, name="stack"
)
