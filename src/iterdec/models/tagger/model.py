"""The tagger as a `Model`: the network offers labellings, and the n-grams help to choose one."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from iterdec.core.kinds import CAPITAL, PLACES
from iterdec.core.vocabulary import HALT, PAD
from iterdec.models.batching import EncodedStep
from iterdec.models.families.tagger import FAMILY
from iterdec.models.ids import padded
from iterdec.models.interface import AttentionMap, Model, matrices_of
from iterdec.models.tagger import labels, ngrams
from iterdec.models.tagger.network import TaggerNetwork

WAYS, CHANGES, AT_ONCE = 8, 7, 3
"""The likeliest labellings differ from the best by at most 3 of its 7 cheapest changes."""
SETS = np.array(
    [
        [change in chosen for change in range(CHANGES)]
        for count in range(AT_ONCE + 1)
        for chosen in combinations(range(CHANGES), count)
    ],
    np.float32,
)
NETWORK, NGRAMS = 0.5, 0.5
"""The weights of the two log-probabilities."""
NEVER = -1e4


class Tagger(TaggerNetwork, Model):
    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        """Only the network trains. Otherwise, an output that search offers has search's score."""
        ids, pairs = self._ids([one.input for one in steps]), labels.Pairs(steps)
        # Alignment takes quadratic time, so it is not for rows longer than training takes.
        wanted = self.labelled(pairs) if self.training or ids.shape[1] <= FAMILY.longest else None
        log_probs = self.log_probs(ids, wanted if self.training else None)
        totals = log_probs.new_full((len(ids),), NEVER)
        if wanted is not None:
            totals = log_probs.gather(-1, wanted[..., None])[..., 0].where(ids != PAD, 0).sum(1)
        if not self.training:
            offer = Offer(self, ids, log_probs)
            for row, output in enumerate(pairs.outputs.tolist()):
                tokens = [token for token in output if token]
                ways = [way for way in range(WAYS) if offer.tokens(row, way) == tokens]
                if (score := offer.scores[row, ways].logsumexp(0)) > -torch.inf:
                    totals[row] = score
        return -totals

    def start(self, inputs: Sequence[Sequence[int]]) -> "Offer":
        return Offer(self, ids := self._ids(inputs), self.log_probs(ids))

    def start_barred(self, inputs: Sequence[Sequence[int]], barred: Tensor) -> "Offer":
        """Only a copy can be barred, since any other token of a label is from an answer."""
        ids = self._ids(inputs)
        own, flags = labels.tokens_of(ids), barred.flatten(1).to(ids.device)
        log_probs = self.log_probs(ids)
        for code, tokens in (labels.COPY, own), (labels.FLIP, own ^ 1):
            is_out = flags.gather(1, tokens)[..., None] & (self.labels == code).any(1)
            log_probs = log_probs.masked_fill(is_out, NEVER)
        return Offer(self, ids, log_probs)

    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        lengths = labels.Pairs([step]).stretches().best(self._alignment).lengths[0]
        places = np.repeat(np.arange(len(lengths)), lengths)
        weights = torch.zeros(len(step.output), len(step.input))
        weights[range(len(places)), places] = 1
        return [AttentionMap("alignment", "output", weights)]

    def hidden_matrices(self) -> list[Tensor]:
        return matrices_of(self.modules())

    def _ids(self, inputs: Sequence[Sequence[int]]) -> Tensor:
        return padded(inputs).to(self.bias.device)


class Offer:
    """A decoder with one decision to take: which of the labellings."""

    def __init__(self, model: Tagger, ids: Tensor, log_probs: Tensor) -> None:
        log_probs = log_probs.masked_fill(model.labels[:, 0] == labels.OTHER, NEVER)
        numbers, offered = likeliest(log_probs, ids != PAD)
        counted = ngrams.scores_of(model.units(ids % PLACES, numbers), model.ngrams)
        # They share what the network gives them all, so none is sure where it is not.
        scores = (NETWORK * offered + NGRAMS * counted).log_softmax(-1)
        scores = (scores + offered.logsumexp(-1, keepdim=True)).clamp(max=0)
        self.scores = scores.masked_fill(offered < offered[:, :1] + NEVER / 2, -torch.inf)
        self._written = labels.written(model.labels[numbers], labels.tokens_of(ids)[:, None])
        self._listed = self._written.flatten(2).cpu().numpy()
        self._rows = torch.arange(len(ids), device=ids.device)

    def tokens(self, index: int, way: int) -> list[int]:
        return list(filter(None, self._listed[index, way].tolist()))

    def log_probs(self) -> Tensor:
        return self.scores[self._rows]

    def writing(self, words: Tensor) -> Tensor:
        tokens = self._written[self._rows]
        return words.flatten(1).gather(1, tokens.flatten(1)).view(len(tokens), WAYS, -1).any(-1)

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        lengths = self._written[self._rows, choices].count_nonzero((1, 2))
        return torch.ones_like(choices, dtype=torch.bool), lengths

    def select(self, rows: Tensor) -> None:
        self._rows = self._rows[rows]

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        tokens = self.tokens(index, choices[0])
        return [*(token // 2 + token % 2 * CAPITAL * PLACES for token in tokens), HALT]


def likeliest(log_probs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """The `WAYS` likeliest labellings, [rows, ways, places], and their log-probabilities."""
    tops, best = log_probs.max(-1)
    gains = (log_probs - tops[..., None]).scatter(-1, best[..., None], NEVER)
    gains = gains.masked_fill(~present[..., None], NEVER).flatten(1)
    gains, changes = nn.functional.pad(gains, (0, CHANGES), value=NEVER).topk(CHANGES)
    places, numbers = changes // log_probs.shape[2], changes % log_probs.shape[2]
    at = (places[..., None] == torch.arange(best.shape[1], device=best.device)).float()
    sets = torch.from_numpy(SETS).to(best.device)
    clashes = ((sets @ at).amax(-1) - 1).clamp(min=0)  # Two changes to one place.
    gains, chosen = (gains @ sets.T + NEVER * clashes).topk(WAYS)
    moves = sets[chosen] @ (at * (numbers[..., None] - best[:, None]))
    labellings = (best[:, None] + moves.long()).clamp(0, log_probs.shape[2] - 1)
    return labellings, gains + tops.where(present, 0).sum(1, keepdim=True)
