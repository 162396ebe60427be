"""A run of the cursors as a graph. It follows models/cursors/program.py."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import numpy.typing as npt
import torch

from iterdec.core.vocabulary import HALT, PAD, UNKNOWN
from iterdec.models.cursors import program as p
from iterdec.models.cursors.model import UNSURE, Cursors
from iterdec.shipping.graph import FLOAT, INT, Value
from iterdec.shipping.layers import Bars, Writer, Written, mapped


def step(network: Cursors, bars: Bars, source: Value, limit: Value) -> Written:
    g, program = source.graph, network.machine.program
    cells = dict(sorted(network.machine.table.items()))  # Their order was that of the rows.
    # The codes past `OTHER` are in the order of the rows, so ids tell tokens apart in their place.
    kinds = mapped(source, network.codes.clamp(max=p.OTHER).numpy().astype(np.int32), p.OTHER)
    kinds, edge = g.join([p.LEFT_EDGE], kinds, [p.RIGHT_EDGE]), source.size() + 1
    ids, tape = g.join([HALT], source, [HALT]), g.join([PAD], source, [HALT])
    is_mark = g.Gather(_bits([program.marks], p.OTHER + 1)[:, 0], kinds[g.Range(1, edge, 1)])
    is_stop = g.join([True], is_mark, [True])
    stops, passed = g.NonZero(is_stop).view(-1), g.CumSum(is_stop.to(INT), 0)
    places, last = g.Range(0, edge + 1, 1), stops.size() - 1
    ahead, behind = stops[g.Min(passed, last)], stops[passed[g.Max(places - 1, 0)] - 1]
    fixed = g.join([0], edge.view(1), ((edge + 1) / 2).view(1), stops[[1]])

    def moved(move: Value, here: Value, partner: Value) -> Value:
        bases = g.join(here, partner, fixed, ahead[here], behind[here])
        return g.Clip(bases[move[[0]]] + move[[1]], 0, edge)

    # A last rule fits where no other does, and ends the answer. A last cell stands for unseen ones.
    rules = np.array([*program.rules, p.Rule(write=p.TABLE)])
    states = np.arange(p.STATES + 1)[:, None]
    by_state = ((rules[:, 0] < 0) | (rules[:, 0] == states)) & (states != p.HALT)
    by_state[:, -1] = True
    by_a, by_b, by_relation = (_bits(rules[:, at], p.OTHER + 1) for at in (1, 2, 3))
    numbers = np.array([*range(len(rules) - 1), p.RULES])
    keys = np.array([*cells, (0, -2)])
    entries = np.array([(network.ids[code], new) for code, new in cells.values()] + [(HALT, 0)])
    sign = kinds[stops[[1]]]

    def take(_: Value, *carried: Value) -> Sequence[object]:
        a, b, state, register, left, output, is_sure, _ = carried
        x, y = kinds[a], kinds[b]
        order = g.Where(tape[a].equals(tape[b]), 1, g.Where(x < y, 0, 2))
        relation = ((a >= b).to(INT) + (a > b).to(INT)) * 3 + order
        fits = g.Gather(by_state, state) & g.Gather(by_a, x) & g.Gather(by_b, y)
        fits = fits & (x.equals(state + 2) | (rules[:, 0] != p.RANKED))
        chosen = g.ArgMax((fits & g.Gather(by_relation, relation)).to(FLOAT).view(-1))
        rule, number = g.Gather(rules, chosen).view(-1), g.Gather(numbers, chosen)
        write, view, after = rule[[4]], rule[[5]], rule[[10]]
        cell = ((sign * p.STATES + state) * p.RULES + number) * 64 + x * g.Mod(view, 2)
        cell = g.Where(number.equals(p.RULES), -1, cell * 64 + y * (view / 2))
        matches = register.equals(keys[:, 0].copy()) & cell.equals(keys[:, 1].copy())
        row = g.ArgMax(matches.to(FLOAT), select_last_index=1)
        entry, is_known = g.Gather(entries, row).view(-1), matches[row]
        token = g.join([PAD], ids[a], ids[b], entry[[0]])[write]
        ends, writes = token.equals(HALT), write > p.SILENT
        output = g.join(output, g.Compress(token, writes & ~ends))
        left = left + writes.to(INT) * p.STEPS_A_WRITE - 1
        return (
            (~ends & (left > 0) & (output.size() <= limit + edge + 1)).view(),
            moved(rule[[6, 7]], a, b),
            moved(rule[[8, 9]], b, a),
            g.Where(after.equals(p.SAME), state, g.Where(after.equals(p.NEXT), state + 1, after)),
            g.Where(is_known, entry[[1]], register),
            *(left, output, is_sure & is_known, ends),
        )

    a = moved(g.value(program.starts[:2]), g.value([0]), g.value([0]))
    b = moved(g.value(program.starts[2:]), edge.view(1), a)
    left = ((edge + 1) * p.STATES).view(1)
    *_, output, is_sure, ends = g.repeat(take, a, b, [0], [0], left, [], [True], [False])
    padding = network.ids.get(program.padding, UNKNOWN)
    firm = g.Range(1, output.size() + 1, 1) * (~output.equals(padding)).to(INT)
    output = g.Slice(output, [0], g.ReduceMax(g.join([1], firm)))
    if program.backward:
        output = g.Slice(output, [-1], [-(2**62)], [0], [-1])
    barred = g.ReduceSum(g.Slice(bars.of(g.join([HALT], output)), [0], [1], [1]).to(INT)).view()
    is_whole = ends.view() & (output.size() <= limit) & barred.equals(0)
    read, kept = (
        g.ReduceSum((g.Abs(one) >= len(network.codes)).to(INT)) for one in (source, output)
    )
    score = (
        g.Where((is_sure & (kept >= read)).view(), 0.0, UNSURE)
        + torch.sigmoid(network.trust).log().item()
    )
    return Written(output, g.Where(is_whole, HALT, PAD), score)


def _bits(masks: npt.ArrayLike, count: int) -> npt.NDArray[np.bool_]:
    """[count, masks]"""
    return (np.array(masks) >> np.arange(count)[:, None] & 1).astype(bool)


def _keep_words(network: Cursors, ids: list[int]) -> None:
    """The cells that write a word which is left out become unseen ones."""
    network.codes, table = network.codes[ids], network.table
    network.table = table[torch.isin(table[:, 2], network.codes) | (table[:, 2] == p.END)]
    network.refresh()


WRITER = Writer(
    stepper=lambda network, _, bars: partial(step, network, bars()),
    keep_words=_keep_words,
    unseen_tags="negate",
    always_halts=True,
)
