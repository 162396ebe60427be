"""Insertion sort, as a task in Python. It trains on up to 10 digits and is tested on 40."""

import iterdec


def digits(rng, count):
    return rng.choices("0123456789", k=count)


def insert_one(row):
    """Move the first digit that is out of order back to where it belongs."""
    for at in range(1, len(row)):
        if row[at] < row[at - 1]:
            place = next(before for before in range(at) if row[before] > row[at])
            row.insert(place, row.pop(at))
            return row
    return [*row, iterdec.END]


task = iterdec.make_task(
    name="sorting",
    examples=lambda rng: digits(rng, rng.randint(2, 10)),
    step=insert_one,
    tests={"10 digits": lambda rng: digits(rng, 10), "40 digits": lambda rng: digits(rng, 40)},
)
