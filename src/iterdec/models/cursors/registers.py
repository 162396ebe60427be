"""Find the register that a program needs, by merging the states of a tree of its runs.

This is blue-fringe state merging (Lang, Pearlmutter and Price, 1998), commonest state first.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from iterdec.models.cursors.program import END, Table

REGISTERS = 64
ENOUGH = 300
"""Agreements after which a comparison has nothing more to tell."""

Run = Sequence[tuple[int, int | None]]
"""Each step's cell, and the code that the table must write there, if any."""


@dataclass(slots=True, eq=False)
class Edge:
    code: int | None
    votes: int = 0
    """By how many runs its code leads any others."""
    runs: int = 0
    to: dict[int, "Edge"] = field(default_factory=dict)

    def add(self, code: int | None, votes: int, runs: int) -> None:
        self.runs += runs
        self.votes += votes if code == self.code else -votes
        if self.votes < 0:
            self.code, self.votes = code, -self.votes


State = dict[int, Edge]


def merged(runs: Iterable[Run], noise: float) -> Table | None:
    """None if it takes too many registers. Merged states disagree at most `noise` of the time."""
    kept: list[State] = [{}]
    for run in runs:
        state = kept[0]
        for cell, code in run:
            edge = state.get(cell) or state.setdefault(cell, Edge(code))
            edge.add(code, 1, 1)
            state = edge.to
    numbers = {id(kept[0]): 0}
    while fringe := [one for state in kept for one in state.values() if id(one.to) not in numbers]:
        fringe.sort(key=lambda edge: -edge.runs)
        for edge in fringe[: 1 + len(fringe) // 8]:
            tree, scores = edge.to, []
            for edge.to in kept:
                scores.append(_agreement(edge.to, tree, noise))
            if max(scores) >= 0:
                edge.to = kept[scores.index(max(scores))]
                _fold(edge.to, tree)
            elif len(kept) == REGISTERS:
                return None
            else:
                edge.to, numbers[id(tree)] = tree, len(kept)
                kept.append(tree)
    return {
        (number, cell): (edge.code or END, numbers[id(edge.to)])
        for number, state in enumerate(kept)
        for cell, edge in state.items()
    }


def _agreement(state: State, tree: State, noise: float) -> int:
    """How often the two write the same after the same cells; -1 if they differ too often."""
    pairs, same, different = [(state, tree)], 0, 0
    for ours, theirs in pairs:
        for cell, edge in theirs.items():
            if other := ours.get(cell):
                if edge.code != other.code:
                    different += min(edge.votes, other.votes)
                    continue
                same += min(edge.votes, other.votes) * (edge.code is not None)
                pairs.append((other.to, edge.to))
        if same > ENOUGH or different > noise * 2 * ENOUGH:
            break
    return -1 if different > noise * (same + 30) else max(same - 4 * different, 0)


def _fold(state: State, tree: State) -> None:
    pairs = [(state, tree)]
    for ours, theirs in pairs:
        for cell, edge in theirs.items():
            if (other := ours.setdefault(cell, edge)) is not edge:
                other.add(edge.code, edge.votes, edge.runs)
                pairs.append((other.to, edge.to))
