"""Expand run-length codes, as a task in Python. It trains on up to 8 runs, and tests on 32.

3 a 1 b  ->  a 2 a 1 b  ->  a a 1 a 1 b  ->  a a a 1 b  ->  a a a b
"""

import iterdec


def code(rng, runs):
    return [token for _ in range(runs) for token in (rng.choice("1234"), rng.choice("abcdefgh"))]


def expand_one(row):
    """Write out one letter of the first run, and count it off."""
    for at, token in enumerate(row):
        if token.isdigit():
            rest = [] if token == "1" else [str(int(token) - 1), row[at + 1]]
            return [*row[:at], row[at + 1], *rest, *row[at + 2 :]]
    return [*row, iterdec.END]


task = iterdec.make_task(
    name="run-length",
    examples=lambda rng: code(rng, rng.randint(1, 8)),
    step=expand_one,
    tests={"8 runs": lambda rng: code(rng, 8), "32 runs": lambda rng: code(rng, 32)},
)
