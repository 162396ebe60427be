"""Programs for steps that are text alone, chosen by the model that is being trained.

Many programs write the same output, and the shortest is often a coincidence. So the program is
treated as hidden, by stochastic EM: a beam search over valid programs finds the ones that the
model now thinks likeliest, one is drawn by its probability, and the model is trained on it. What
is consistent from step to step gains probability, and coincidences lose it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from iterdec.core.vocabulary import PAD, UNKNOWN
from iterdec.models.batching import EncodedStep
from iterdec.models.span.actions import EMIT, Actions, Memory, take
from iterdec.models.span.attention import MASKED
from iterdec.models.span.network import SpanNetwork

BEAM = 4
ACTION_COST = 6
"""What each action still to come is assumed to cost in log-probability, when pruning.

With much less, the search puts off long copies, and the model learns to copy a token at a time.
"""


class Matches(NamedTuple):
    """What can be written at each point of each output. Outputs are padded past their end."""

    tokens: Tensor  # [rows, points]: the id to emit
    reach: Tensor  # [rows, points, forward starts + backward starts]: the longest valid copy
    to_come: Tensor  # [rows, points]: the fewest actions that finish from here


def find_matches(steps: Sequence[EncodedStep], length: int, vocabulary: int) -> Matches:
    """`length` is that of the encoded inputs, whose position 0 is a marker."""
    rows, points = len(steps), max(len(step.output) for step in steps) + 1
    inputs = np.full((rows, length), -1, np.int64)
    outputs = np.full((rows, points), PAD, np.int64)
    for row, step in enumerate(steps):
        inputs[row, 1 : len(step.input) + 1] = step.input
        outputs[row, : len(step.output)] = step.output
    reach = np.zeros((rows, points, 2, length), dtype=np.int16)
    to_come = np.zeros((rows, points), dtype=np.float32)
    for point in reversed(range(points - 1)):
        equal = inputs[:, 1:-1] == outputs[:, point, None]
        reach[:, point, 0, 1:-1] = equal * (reach[:, point + 1, 0, 2:] + 1)
        reach[:, point, 1, 1:-1] = equal * (reach[:, point + 1, 1, :-2] + 1)
        furthest = point + reach[:, point].max(axis=(1, 2)).astype(int).clip(min=1)
        to_come[:, point] = (outputs[:, point] != PAD) + to_come[np.arange(rows), furthest]
    # An unseen word must be copied. Where it cannot be, the loss is that of `UNKNOWN`.
    tokens = np.where(outputs < vocabulary, outputs, UNKNOWN)
    return Matches(*map(torch.from_numpy, (tokens, reach.reshape(rows, points, -1), to_come)))


class _Beams(NamedTuple):
    """Partial programs, as [rows, beams] tensors."""

    scores: Tensor
    points: Tensor
    """How much of the output each has written."""
    actions: Actions
    """The last action of each."""
    carried: Tensor  # [rows, beams, width]


@torch.no_grad()
def choose_programs(model: SpanNetwork, memory: Memory, steps: Sequence[EncodedStep]) -> Actions:
    """A valid program for each step: a draw in training, and otherwise the likeliest found."""
    rows, length, width = memory.states.shape
    found = find_matches(steps, length, model.embedding.num_embeddings)
    matches = Matches(*(field.to(memory.states.device) for field in found))
    opening = model.opening(memory)
    zeros = memory.states.new_zeros
    beams = _Beams(zeros(rows, 1), opening.firsts, opening, zeros(rows, 1, width))
    history = []
    for _ in range(matches.tokens.shape[1]):  # Each valid action writes a token.
        beams, parents = _extend(model, memory, matches, beams)
        history.append((beams.actions, parents))
        finished = matches.to_come.gather(1, beams.points) == 0
        if finished[:, 0].all():  # The beams are sorted, so the first is the most promising.
            break
    else:
        raise FloatingPointError("the model's scores are too large to tell valid actions apart")

    scores = beams.scores.masked_fill(~finished, -torch.inf)
    if model.training:  # Gumbel noise makes the maximum a draw.
        scores = scores - torch.empty_like(scores).exponential_().clamp(min=1e-20).log()
    chosen = scores.argmax(1, keepdim=True)
    program = []
    for actions, parents in reversed(history):
        program.append([field.gather(1, chosen) for field in actions])
        chosen = parents.gather(1, chosen)
    return Actions(*(torch.cat(field[::-1], dim=1) for field in zip(*program, strict=True)))


def _extend(
    model: SpanNetwork, memory: Memory, matches: Matches, beams: _Beams
) -> tuple[_Beams, Tensor]:
    """Add one action, pruning after its start and after its end. Also returns each one's parent."""
    length = memory.states.shape[1]
    states, carried = model.decode_beams(memory, beams.actions, beams.carried)
    log_probs = model.start_logits(memory, states, beams.actions.lasts).log_softmax(-1)
    tokens, reach = matches.tokens.gather(1, beams.points), take(matches.reach, beams.points)
    # A finished program goes on emitting padding, which is free and writes nothing.
    emit = log_probs.gather(2, EMIT * length + tokens[..., None])[..., 0].where(tokens != PAD, 0)
    emit = emit.masked_fill((tokens == UNKNOWN) & reach.any(-1), MASKED)
    copy = log_probs[..., : EMIT * length].masked_fill(reach == 0, MASKED)
    scores = beams.scores[..., None] + torch.cat([copy, emit[..., None]], dim=-1)
    reach = torch.cat([reach.long(), (tokens != PAD)[..., None]], dim=-1)
    parents, starts, scores, furthest = _prune(matches, scores, beams.points[..., None] + reach)

    kinds, points = starts // length, beams.points.gather(1, parents)
    emits = kinds == EMIT
    firsts = beams.actions.lasts.gather(1, parents).where(emits, starts % length)
    log_probs = model.end_logits(memory, take(states, parents), kinds, firsts).log_softmax(-1)
    offsets = torch.arange(length, device=firsts.device) - firsts[..., None]
    ends = points[..., None] + offsets.abs() + (furthest > points)[..., None]
    scores = (scores[..., None] + log_probs).masked_fill(ends > furthest[..., None], MASKED)
    kept, lasts, scores, points = _prune(matches, scores, ends.minimum(furthest[..., None]))

    parents, kinds, firsts = (field.gather(1, kept) for field in (parents, kinds, firsts))
    actions = Actions(kinds, tokens.gather(1, parents).where(kinds == EMIT, PAD), firsts, lasts)
    return _Beams(scores, points, actions, take(carried, parents)), parents


def _prune(
    matches: Matches, scores: Tensor, points: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Of [rows, beams, choices], keep the best: their beams, choices, scores and points."""
    choices = scores.shape[-1]
    scores, points = scores.flatten(1), points.flatten(1)
    promise = scores - ACTION_COST * matches.to_come.gather(1, points)
    best = promise.topk(min(BEAM, promise.shape[1])).indices
    return best // choices, best % choices, scores.gather(1, best), points.gather(1, best)
