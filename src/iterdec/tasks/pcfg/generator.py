"""Random programs shaped like the official ones.

A program's number of operations is drawn first, then its tree from a grammar conditioned on that
size. The weights are counts in the official `pcfgset/dev.src`; `benchmarks/pcfg_generator.py`
prints them, and compares the result with that file.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from random import Random
from string import ascii_uppercase
from typing import Literal, NamedTuple

from iterdec.tasks.pcfg.language import BINARY, COMMA, OPERATIONS, UNARY

SYMBOLS = tuple(f"{letter}{number}" for letter in ascii_uppercase for number in range(1, 21))
STRING_LENGTHS = {2: 2339, 3: 4438, 4: 4243, 5: 3915}

# Past 8 operations the counts are sparse, so a geometric tail of their total and mean stands in.
SIZES: dict[int, float] = {1: 71, 2: 627, 3: 907, 4: 952, 5: 595, 6: 501, 7: 336, 8: 260}
SIZES |= {size: 611 * 0.3 * 0.7 ** (size - 9) for size in range(9, 36)}

Parent = Literal["root", "unary", "binary"]


class Kinds(NamedTuple):
    string: int
    unary: int
    binary: int


CHILDREN: dict[Parent, Kinds] = {
    "root": Kinds(string=0, unary=2441, binary=2419),
    "unary": Kinds(string=5456, unary=6376, binary=3400),
    "binary": Kinds(string=9479, unary=6415, binary=4256),
}


def draw_size(rng: Random, sizes: Sequence[int]) -> int:
    return rng.choices(sizes, [SIZES[size] for size in sizes])[0]


def draw_string(rng: Random, length: int | None = None) -> list[str]:
    if length is None:
        (length,) = rng.choices(list(STRING_LENGTHS), list(STRING_LENGTHS.values()))
    return rng.choices(SYMBOLS, k=length)


def draw_uniform_program(rng: Random, size: int, string_length: int | None = None) -> list[str]:
    """Each operation is drawn uniformly, and so is their tree among all that they can form."""
    operations = rng.choices(OPERATIONS, k=size)
    nodes = [*operations, *[COMMA] * (1 + sum(one in BINARY for one in operations))]
    rng.shuffle(nodes)  # A comma stands for a string and the comma after it.
    # Exactly one rotation is a tree: the one that starts after the first lowest point.
    wanting = list(accumulate((node in BINARY) - (node == COMMA) for node in nodes))
    start = wanting.index(min(wanting)) + 1
    program = []
    for node in nodes[start:] + nodes[:start]:
        program += [*draw_string(rng, string_length), COMMA] if node == COMMA else [node]
    return program[:-1]


def draw_program(rng: Random, size: int, parent: Parent = "root") -> list[str]:
    """A program of exactly `size` operations."""
    if size == 0:
        return draw_string(rng)
    (shape,) = rng.choices(range(size + 1), cum_weights=_shape_weights(parent, size))
    if shape == size:
        return [rng.choice(list(UNARY)), *draw_program(rng, size - 1, "unary")]
    first = draw_program(rng, shape, "binary")
    second = draw_program(rng, size - 1 - shape, "binary")
    return [rng.choice(list(BINARY)), *first, COMMA, *second]


@cache
def _shape_weights(parent: Parent, size: int) -> list[float]:
    """Running totals of probability: binary with each size of first argument, then unary."""
    kinds = CHILDREN[parent]
    binary = [
        kinds.binary * _probability("binary", first) * _probability("binary", size - 1 - first)
        for first in range(size)
    ]
    unary = kinds.unary * _probability("unary", size - 1)
    return [total / sum(kinds) for total in accumulate([*binary, unary])]


def _probability(parent: Parent, size: int) -> float:
    """How likely the grammar is to give a child of `parent` exactly `size` operations."""
    kinds = CHILDREN[parent]
    return _shape_weights(parent, size)[-1] if size else kinds.string / sum(kinds)
