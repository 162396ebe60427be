"""The quick check: are parts of sources themselves sources, whatever their values?"""

import re
from collections.abc import Sequence
from random import Random

from iterdec.core.steps import Example
from iterdec.discovery.reading import SLOT, Reading, atom, common_answers, readings, shared_start

SAMPLE = 4000
MOST_TOKENS = 150_000
LONGEST_SOURCE = 200
LONGEST_PART = 24
TRIED = 200
ENOUGH = 0.2
"""The share of the shapes tried that must hold a part."""


def nested_readings(examples: Sequence[Example]) -> list[Reading]:
    """The readings under which sources nest, the most promising first."""
    sample = [one for one in _sample(examples) if len(one.source) <= LONGEST_SOURCE]
    sample = sample[:: sum(len(one.source) for one in sample) // MOST_TOKENS + 1]
    if not sample:
        return []
    few = common_answers(sample) is not None
    scored: dict[tuple[str, ...], tuple[float, Reading]] = {}
    for reading in readings(sample):
        shapes = tuple(dict.fromkeys(reading.read(example).shape for example in sample))
        if shapes not in scored:
            share = max(_nesting(one, reading.joins, few) for one in (shapes, _unframed(shapes)))
            scored[shapes] = share, reading
    # Any operator that is taken for a value makes tables larger, so such readings come last.
    ranked = sorted(scored.values(), key=lambda entry: len(entry[1].words))
    return [reading for share, reading in ranked if share >= ENOUGH]


def _sample(examples: Sequence[Example]) -> Sequence[Example]:
    """Half are the shortest, where parts show, and half are drawn from the rest."""
    if len(examples) <= SAMPLE:
        return examples
    ordered = sorted(examples, key=lambda example: len(example.source))
    return ordered[: SAMPLE // 2] + Random(0).sample(ordered[SAMPLE // 2 :], SAMPLE // 2)


def _unframed(shapes: Sequence[str]) -> list[str]:
    """Without the operators that all begin or end with, as in `what is 3 + 4 ?`."""
    start = len(shared_start(shapes).split(SLOT)[0])
    end = len(shared_start([shape[::-1] for shape in shapes]).split(SLOT)[0])
    return [shape[start : len(shape) - end] for shape in shapes]


def _nesting(shapes: Sequence[str], joins: bool, folds: bool) -> float:
    """How many short shapes hold another, and are still a shape with a value in its place.

    Any row of bare values nests in this sense, so those count only where `folds` are plausible.
    """
    ordered = sorted(shapes, key=len)
    known = {shape for shape in shapes if shape.strip(SLOT) or (folds and len(shape) > 1)}
    fillers = dict.fromkeys((SLOT, atom(shapes)))

    def remains(shape: str) -> bool:
        return shape in known or (joins and re.sub(f"{SLOT}+", SLOT, shape) in known)

    def nests(shape: str) -> bool:
        return any(
            remains(shape[:start] + filler + shape[stop:])
            for start in range(len(shape))
            for stop in range(start + 2, min(len(shape), start + LONGEST_PART) + 1)
            if stop - start < len(shape) and shape[start:stop] in known
            for filler in fillers
            if len(filler) < stop - start
        )

    # The shortest shapes are the parts, and long ones are too varied to meet again.
    tried = [shape for shape in ordered if len(shape) > len(ordered[0])][:TRIED]
    return sum(map(nests, tried)) / max(len(tried), 1)
