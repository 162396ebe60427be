"""Search for a step's output, over any model's incremental decoder."""

from collections.abc import Sequence

import torch

from iterdec.models.interface import Decoder, Hypothesis


def greedy(decoder: Decoder, max_lengths: Sequence[int]) -> list[Hypothesis]:
    """Take the likeliest choice until each output is complete or longer than its own limit."""
    choices: list[list[int]] = [[] for _ in max_lengths]
    scores = [0.0] * len(max_lengths)
    results: dict[int, Hypothesis] = {}
    alive = list(range(len(max_lengths)))
    while alive:
        log_probs, best = decoder.log_probs().max(-1)
        complete, written = decoder.advance(best)
        rows = (best.tolist(), log_probs.tolist(), complete.tolist(), written.tolist())
        for index, choice, log_prob, done, length in zip(alive, *rows, strict=True):
            choices[index].append(choice)
            scores[index] += log_prob
            if length > max_lengths[index]:
                ids = decoder.spell(index, choices[index])[: max_lengths[index]]
                results[index] = Hypothesis(ids, scores[index], complete=False)
            elif done:
                ids = decoder.spell(index, choices[index])
                results[index] = Hypothesis(ids, scores[index], complete=True)
        kept = [row for row, index in enumerate(alive) if index not in results]
        if 0 < len(kept) < len(alive):
            decoder.select(torch.tensor(kept, device=best.device))
        alive = [alive[row] for row in kept]
    return [results[index] for index in range(len(max_lengths))]
