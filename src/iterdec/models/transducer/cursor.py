"""Where the cursor may be. The model sums over every path, so it needs no alignment to learn from.

Before each output token the cursor may jump to any place, and then skips any number of tokens.
All figures are log-probabilities, with the places of the source last.
"""

import torch
from torch import Tensor, nn

from iterdec.core.kinds import PLACES
from iterdec.models.transducer.network import LONGEST_MATCH, NEVER


def at_start(words: Tensor) -> Tensor:
    cursor = torch.full(words.shape, NEVER, device=words.device)
    cursor[:, 0] = 0
    return cursor


def skipped(skip: Tensor) -> Tensor:
    """For each place, the log-probability of skipping to it from the first."""
    return nn.functional.pad(skip[..., :-1].clamp(min=-50).cumsum(-1), (1, 0))


def moved(cursor: Tensor, stay: Tensor, jump: Tensor, land: Tensor, skips: Tensor) -> Tensor:
    """Where it is when it writes, from where it was after the token before."""
    landed = torch.logaddexp(cursor + stay, (cursor + jump).logsumexp(-1, keepdim=True) + land)
    return (landed - skips).logcumsumexp(-1) + skips


def after_writing(cursor: Tensor, in_place: Tensor, moving_on: Tensor) -> Tensor:
    """Given the token's chance at each place, by an action that stays and one that moves on."""
    return torch.logaddexp(cursor + in_place, shifted(cursor + moving_on, NEVER))


def longer_matches(matches: Tensor, same: Tensor) -> Tensor:
    """The matches after one more token, which equals the source's at the places `same`."""
    return shifted((matches + 1).clamp(max=LONGEST_MATCH) * same, 0)


def all_matches(words: Tensor, written: Tensor) -> Tensor:
    """[rows, tokens, places]: the matches after each of the ids `written`."""
    same = shifted(words[:, None] == written[..., None] % PLACES, 0)
    matches = same.long()
    for _ in range(LONGEST_MATCH - 1):
        matches = (nn.functional.pad(matches[:, :-1, :-1], (1, 0, 1, 0)) + 1) * same
    return matches


def shifted(values: Tensor, first: float) -> Tensor:
    return nn.functional.pad(values[..., :-1], (1, 0), value=first)
