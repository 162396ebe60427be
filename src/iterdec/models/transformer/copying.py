"""The paper's copy decoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.vocabulary import PAD
from iterdec.models.packing import Packing

FLOOR = 1e-30
"""The least probability of a word, so that a saturated gate leaves the loss finite."""


class CopyHead(nn.Module):
    """p = (1 - g) * softmax(logits) + g * the attention on each word of the source.

    The decoder's `states` and `logits` are packed. The source's `ids` and `encoded` are padded.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(width, 1)

    def weights(self, states: Tensor, packing: Packing, ids: Tensor, encoded: Tensor) -> Tensor:
        """[tokens, source length]"""
        scores = packing.unpack(self.query(states) * states.shape[-1] ** -0.5) @ encoded.mT
        scores = scores.float().masked_fill((ids == PAD)[:, None], -torch.inf)
        return packing.pack(scores).softmax(-1)

    def forward(self, states: Tensor, logits: Tensor, weights: Tensor, words: Tensor) -> Tensor:
        """log p, over the vocabulary and then the unseen words of the batch.

        `words` holds the source's ids for each token, in the shape of `weights`.
        """
        vocabulary, gate = logits.shape[-1], self.gate(states).float()
        unseen = max(int(words.max()) + 1 - vocabulary, 0)
        mixed = (-gate).sigmoid() * logits.softmax(-1)
        if unseen:
            mixed = F.pad(mixed, (0, unseen))
        log_probs = mixed.scatter_add_(1, words, gate.sigmoid() * weights).clamp_(min=FLOOR).log_()
        if not unseen:
            return log_probs
        # An unseen word of another row has no spelling in this one.
        absent = torch.ones_like(log_probs, dtype=torch.bool).scatter_(1, words, False)
        absent[:, :vocabulary] = False
        return log_probs.masked_fill(absent, -torch.inf)

    def of_targets(
        self, states: Tensor, logits: Tensor, weights: Tensor, words: Tensor, targets: Tensor
    ) -> Tensor:
        """What `forward` gives for one target a token, without mixing the whole vocabulary."""
        in_vocabulary, gate = targets < logits.shape[-1], self.gate(states)[:, 0].float()
        surprise = F.cross_entropy(logits, targets * in_vocabulary, reduction="none")
        generated = (-gate).sigmoid() * (-surprise).exp() * in_vocabulary
        copied = gate.sigmoid() * (weights * (words == targets[:, None])).sum(1)
        return (generated + copied).clamp(min=FLOOR).log()
