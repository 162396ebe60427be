"""From rows to a machine, in rounds: anneal programs on a sample, and judge the best on all."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import product
from operator import itemgetter
from random import Random

from iterdec.models.cursors.annealing import Dials, Direction, Sample, Uses
from iterdec.models.cursors.judge import MOST_TOKENS, SCREENED, Judge, Judged
from iterdec.models.cursors.program import END, LEFT, OTHER, RIGHT, TABLE, Program, Row, Rule, first
from iterdec.models.kernels import Kernels

ALL = ~Uses(0)
LANGUAGES = (
    Uses.TABLES | Uses.B | Uses.MARKS | Uses.LENIENT,
    Uses.STATES,
    ALL & ~Uses.TABLES,
    ALL & ~Uses.RELATIONS,
    Uses.STATES | Uses.B | Uses.TABLES,
    ALL,
)
"""A small language has few false optima, so the rounds take these in turn."""
STARTS, KEPT, CHANGES = 12, 3, 15_000
"""So many programs start a round. The best few get more changes, and their winner more still."""
SAMPLE_TOKENS, WRONG_TOKENS = (1200, 2400), 300
NEARLY, MORE_ROUNDS = 0.8, 18
"""A machine with this share of right rows is worth mending, if need be past the budget."""
nats = itemgetter(0)


def search(
    rows: list[Row], earlier: Program, kernels: Kernels, rng: Random, rounds: int, seconds: float
) -> Judged:
    deadline = time.perf_counter() + seconds
    judge = Judge(rows := rng.sample(rows, len(rows)))
    ways, marks = [Direction(rows[:5000], way) for way in (0, 1)], _marks(rows[:1000])
    if earlier.rules:  # The search might not find it again.
        judge.consider(earlier)
    if max(len(row.answer) for row in rows) <= 2:
        _try_scans(judge)
    elites, gained = dict[Uses, Program](), 0
    for turn in range(rounds + min(rounds, MORE_ROUNDS)):
        best, uses = judge.best, LANGUAGES[turn % len(LANGUAGES)]
        # The larger a machine that fits, the likelier it is that a smaller one does.
        parts = len(best.machine.program.rules) + min(best.machine.registers, 5)
        patience = 2 * (parts - 4) if best.share == 1 else 2 * len(LANGUAGES)
        is_done = turn - gained >= patience if best.share > NEARLY else turn >= rounds
        if is_done or time.perf_counter() > deadline:
            break
        shown = first(rng.sample(judge.short, len(judge.short)), rng.choice(SAMPLE_TOKENS))
        shown += first(sorted(best.wrong, key=Row.size), WRONG_TOKENS * (best.share > NEARLY))
        sample = Sample(kernels, rng.sample(shown, len(shown)), ways, rng)
        dials = Dials(uses, heat=rng.choice((1, 2, 4, 8)), price=rng.choice((0.5, 1)))
        heirs = [one for its, one in elites.items() if its in uses]
        elites[uses] = elite = _round(sample, dials, marks, heirs, rng)
        measure = partial(sample.annealed, dials=Dials(ALL), changes=0)
        if nats(measure(elite)) < 1.2 * min(nats(measure(one)) for one in elites.values()) + 20:
            for price in 6, 1:  # A high price strips the rules that only guess at the register.
                judge.consider(sample.annealed(elite, Dials(uses, price=price), 3000)[1])
        gained = gained if judge.best.cost > 0.98 * best.cost - 1 else turn + 1
    return judge.final()


def _try_scans(judge: Judge) -> None:
    """Read all and then write. Annealing sees no gain in that, and merging may need every row."""
    for look, (base, step) in product((SCREENED, MOST_TOKENS), ((LEFT, 1), (RIGHT, -1))):
        if judge.best.share < 1:
            rules = Rule(sees_a=3, write=TABLE), Rule(view=1, offset_a=step)
            judge.consider(Program(starts=(base, step) * 2, rules=rules), (), look)


def _round(
    sample: Sample, dials: Dials, marks: dict[int, float], heirs: Sequence[Program], rng: Random
) -> Program:
    """The best of the new programs, or of the earlier winners, once it has stopped growing."""
    anneal = partial(sample.annealed, dials=dials)
    finalists = sorted((anneal(one, changes=0) for one in heirs), key=nats)[:1]
    for way in 0, 1:  # Which direction is right may show late, so each has its own heats.
        found = [
            anneal(Program(way, END, mark), changes=1500, draws=int(2 ** rng.uniform(3, 11)))
            for mark in rng.choices([*marks], [*marks.values()], k=STARTS)
        ]
        found = [anneal(one, changes=5000) for _, one in sorted(found, key=nats)[:KEPT]]
        finalists.append(min(found, key=nats))
    grown = []
    for now in finalists:
        before = math.inf
        while nats(now) < before - 0.03 * abs(nats(now)) - 10:
            before, now = nats(now), anneal(now[1], changes=CHANGES)
        grown.append(now)
    return min(grown, key=nats)[1]


def _marks(rows: Sequence[Row]) -> dict[int, float]:
    """Sets that may divide a source, by weight: a token that most have once, or all unwritten."""
    counts = Counter(code for row in rows for code in row.tape[1:-1] if code < OTHER)
    holders = Counter(code for row in rows for code in set(row.tape))
    written = {code for row in rows for code in row.answer}
    sets = {1 << c: (holders[c] / len(rows)) ** 4 * holders[c] / n for c, n in counts.items()}
    return sets | {sum(1 << code for code in counts if code not in written): 1}
