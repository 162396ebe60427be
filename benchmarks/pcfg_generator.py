"""Compare generated PCFG programs with the official ones that the generator was fitted on.

python benchmarks/pcfg_generator.py FOLDER/pcfgset/dev.src
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random
from statistics import mean

import tyro

from iterdec.files.text import read_lines
from iterdec.tasks.pcfg import draw
from iterdec.tasks.pcfg.language import BINARY, COMMA, UNARY, operation_positions, solve

GENERATED = 50_000


class Shapes:
    """Counts of each feature of a set of programs."""

    def __init__(self, programs: Iterable[Sequence[str]]) -> None:
        self.features: dict[str, Counter[int | str]] = defaultdict(Counter)
        self.children: dict[str, Counter[str]] = defaultdict(Counter)
        for program in programs:
            self.features["operations in a program"][len(operation_positions(program))] += 1
            self.features["nesting depth"][self._walk(list(reversed(program)), "root")] += 1
            self.features["source length"][len(program)] += 1
            self.features["answer length"][len(solve(list(program)))] += 1

    def _walk(self, stack: list[str], parent: str) -> int:
        """Count the expression on top of the stack, take it off, and return its depth."""
        kind = "unary" if stack[-1] in UNARY else "binary" if stack[-1] in BINARY else "string"
        self.children[parent][kind] += 1
        if kind == "string":
            length = 0
            while stack and stack.pop() != COMMA:
                length += 1
            self.features["string length"][length] += 1
            return 0
        self.features["operation mix"][stack.pop()] += 1
        return 1 + max([self._walk(stack, kind) for _ in range(1 + (kind == "binary"))])


def distance(left: Counter[int | str], right: Counter[int | str]) -> float:
    """Total variation: the share of either distribution that would have to move."""
    totals = left.total(), right.total()
    return sum(abs(left[key] / totals[0] - right[key] / totals[1]) for key in left | right) / 2


def summary(counts: Counter[int | str]) -> str:
    values = sorted(value for value in counts.elements() if isinstance(value, int))
    if not values:
        shares = [count / counts.total() for count in counts.values()]
        return f"{min(shares):.1%} to {max(shares):.1%} each"
    return f"{mean(values):.2f}, {values[len(values) * 99 // 100]}"


def main(dev: Path, /) -> None:
    """Print the counts that the generator uses, and the comparison.

    Args:
        dev: The official pcfgset/dev.src.
    """
    programs = [line.split() for line in read_lines(dev) if line.strip()]
    official = Shapes(programs)
    for name in "operations in a program", "string length":
        print(f"{name}: {sorted(official.features[name].items())}")
    for parent, kinds in official.children.items():
        print(f"children of {parent}: {dict(kinds)}")

    rng = Random(0)
    generated = Shapes(draw(rng).source for _ in range(GENERATED))
    sample = Shapes(draw(rng).source for _ in programs)
    print("\n| feature | official | generated | distance | by chance |\n|---|---|---|---|---|")
    for name, theirs in official.features.items():
        ours = generated.features[name]
        distances = f"{distance(theirs, ours):.3f} | {distance(sample.features[name], ours):.3f}"
        print(f"| {name} | {summary(theirs)} | {summary(ours)} | {distances} |")


if __name__ == "__main__":
    tyro.cli(main)
