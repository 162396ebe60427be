"""Sorting by swaps, as a task in Python. It trains on up to 8 digits and is tested on 32."""

import iterdec


def digits(rng, count):
    return rng.choices("0123456789", k=count)


def swap_one(row):
    """Swap the first two neighbours that are out of order."""
    for at in range(len(row) - 1):
        if row[at] > row[at + 1]:
            row[at], row[at + 1] = row[at + 1], row[at]
            return row
    return [*row, iterdec.END]


task = iterdec.make_task(
    name="sorting",
    examples=lambda rng: digits(rng, rng.randint(2, 8)),
    step=swap_one,
    tests={"8 digits": lambda rng: digits(rng, 8), "32 digits": lambda rng: digits(rng, 32)},
)
