"""Programs for steps that are text alone, chosen by the model that is being trained.

Many programs write the same output, and the shortest is often a coincidence. So the program is
treated as hidden, by stochastic EM: a beam search over valid programs finds the ones that the
model now thinks likeliest, one is drawn by its probability, and the model is trained on it. What
is consistent from step to step gains probability, and coincidences lose it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from iterdec.core.vocabulary import PAD, UNKNOWN
from iterdec.models.batching import EncodedStep
from iterdec.models.ids import known, padded
from iterdec.models.span.actions import EMIT, Actions, Memory, take
from iterdec.models.span.attention import MASKED
from iterdec.models.span.compiled import Rules
from iterdec.models.span.matches import Matches
from iterdec.models.span.network import SpanNetwork
from iterdec.models.span.words import Words

BEAM = 4
ACTION_COST = 6
"""What each action still to come is assumed to cost in log-probability, when pruning.

With much less, the search puts off long copies, and the model learns to copy a token at a time.
"""
SURE, SURE_PAST = 64, 768
"""In an input past that length, a match of this many tokens is no coincidence, and is taken whole.

A young model expects every copy to stop soon. Left to itself, it would take thousands of actions.
"""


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
    vocabulary, device = model.embedding.num_embeddings, memory.states.device
    if words := model.many_words:
        # The total only weighs one beam against another, so an estimate serves. The loss is exact.
        likely = known(padded([step.output for step in steps]), vocabulary)
        words = words.sampled(likely.flatten().to(device))
    luck = memory.states.new_zeros(rows, BEAM)
    if model.training:  # Gumbel noise makes the maximum a draw.
        luck = -luck.exponential_().clamp(min=1e-20).log()
    if compiled := model.compiled():
        rules = Rules(BEAM, ACTION_COST, SURE if length > SURE_PAST else length)
        words = words or Words(model.token_logits.weight, model.token_logits.bias)
        return compiled.align(steps, memory.states, rules, words, model.reading_noise, luck)

    matches = Matches(steps, length, vocabulary, device)
    opening = model.opening(memory)
    zeros = memory.states.new_zeros
    beams = _Beams(zeros(rows, 1), opening.firsts, opening, zeros(rows, 1, width))
    history = []
    for _ in range(matches.tokens.shape[1]):  # Each valid action writes a token.
        beams, parents = _extend(model, words, memory, matches, beams)
        history.append((beams.actions, parents))
        finished = matches.to_come.gather(1, beams.points) == 0
        if finished[:, 0].all():  # The beams are sorted, so the first is the most promising.
            break
    else:
        raise FloatingPointError("the model's scores are too large to tell valid actions apart")

    scores = beams.scores.masked_fill(~finished, -torch.inf)
    chosen = (scores + luck[:, : scores.shape[1]]).argmax(1, keepdim=True)
    program = []
    for actions, parents in reversed(history):
        program.append([field.gather(1, chosen) for field in actions])
        chosen = parents.gather(1, chosen)
    return Actions(*(torch.cat(field[::-1], dim=1) for field in zip(*program, strict=True)))


def _extend(
    model: SpanNetwork, words: Words | None, memory: Memory, matches: Matches, beams: _Beams
) -> tuple[_Beams, Tensor]:
    """Add one action, pruning after its start and after its end. Also returns each one's parent."""
    length = memory.states.shape[1]
    states, carried = model.decode_beams(memory, beams.actions, beams.carried)
    tokens, reach = matches.tokens.gather(1, beams.points), matches.reach(beams.points)
    total = words.log_total(states, tokens != PAD) if words else None
    copy, emit = model.start_log_probs(memory, states, beams.actions.lasts, tokens, total)
    # A finished program goes on emitting padding, which is free and writes nothing.
    emit = emit.where(tokens != PAD, 0).masked_fill((tokens == UNKNOWN) & reach.any(-1), MASKED)
    copy = copy.masked_fill(reach == 0, MASKED)
    scores = beams.scores[..., None] + torch.cat([copy, emit[..., None]], dim=-1)
    reach = torch.cat([reach.long(), (tokens != PAD)[..., None]], dim=-1)
    if length > SURE_PAST:
        longest = reach.amax(-1, keepdim=True)
        scores = scores.masked_fill((longest >= SURE) & (reach < longest), MASKED)
    parents, starts, scores, furthest = _prune(matches, scores, beams.points[..., None] + reach)

    kinds, points = starts // length, beams.points.gather(1, parents)
    emits = kinds == EMIT
    firsts = beams.actions.lasts.gather(1, parents).where(emits, starts % length)
    log_probs = model.end_logits(memory, take(states, parents), kinds, firsts).log_softmax(-1)
    offsets = torch.arange(length, device=firsts.device) - firsts[..., None]
    ends = points[..., None] + offsets.abs() + (furthest > points)[..., None]
    scores = (scores[..., None] + log_probs).masked_fill(ends > furthest[..., None], MASKED)
    if length > SURE_PAST:
        sure = (furthest - points >= SURE)[..., None]
        scores = scores.masked_fill(sure & (ends < furthest[..., None]), MASKED)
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
