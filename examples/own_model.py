"""A model and a position encoding of one's own.

iterdec train cartesian --out runs/gru --model examples/own_model.py:Summary
iterdec train cartesian --out runs/bias --model transformer --positions examples/own_model.py:Bias
"""

import torch
from torch import nn

import iterdec


class Summary(iterdec.TokenModel):
    """Reads the source into one vector, and writes from that."""

    def __init__(self, vocabulary_size, settings):
        super().__init__(vocabulary_size)
        self.embedding = nn.Embedding(vocabulary_size, settings.width)
        self.encoder = nn.GRU(settings.width, settings.width, batch_first=True)
        self.decoder = nn.GRU(settings.width, settings.width, batch_first=True)
        self.output = nn.Linear(settings.width, vocabulary_size)

    def forward(self, source, prefix):
        states, _ = self.encoder(self.embedding(source))
        last = (source != 0).sum(1) - 1  # Padding has the id 0.
        summary = states[torch.arange(len(source)), last]
        return self.output(self.decoder(self.embedding(prefix), summary[None])[0])


class Bias(iterdec.Positions):
    """A learned bias for each head and each distance up to the radius."""

    def __init__(self, width, heads, radius):
        super().__init__(width, heads, radius)
        self.table = nn.Parameter(torch.zeros(heads, 2 * radius + 1))

    def bias(self, queries, query_positions, key_positions):
        distances = query_positions[:, None] - key_positions
        return self.table[:, distances.clamp(-self.radius, self.radius) + self.radius]
