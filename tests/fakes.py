"""Stand-ins for a network, which the tests of search and of the loop share."""

from collections import Counter

import torch

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import HALT, RESERVED, STOP
from iterdec.models.span.model import SpanModel
from iterdec.models.user_code import UserCode

CHOICES = 32


class TokenDecoder:
    """Follows `script(input, prefix)`, which gives the probability of each next id."""

    def __init__(self, script, inputs):
        self.script = script
        self.rows = [(tuple(ids), ()) for ids in inputs]
        self.decisions = 0

    def log_probs(self):
        table = [self.script(*row) for row in self.rows]
        rows = [[odds.get(id_, 0) for id_ in range(CHOICES)] for odds in table]
        return torch.tensor(rows, dtype=torch.float64).log()

    def advance(self, choices):
        self.decisions += 1
        pairs = zip(self.rows, choices.tolist(), strict=True)
        self.rows = [(ids, (*prefix, choice)) for (ids, prefix), choice in pairs]
        complete = (choices == STOP) | (choices == HALT)
        return complete, self.decisions - complete.long()

    def select(self, rows):
        self.rows = [self.rows[row] for row in rows.tolist()]

    def spell(self, index, choices):
        return list(choices)


def offering(outputs):
    """The script under which each whole output of `outputs(input)` has its given probability."""

    def script(ids, prefix):
        odds = Counter()
        for output, probability in outputs(ids).items():
            if output[: len(prefix)] == prefix:
                odds[output[len(prefix)]] += probability
        return {id_: part / odds.total() for id_, part in odds.items()}

    return script


def tiny_span_model(vocabulary=RESERVED + 1, seed=0):
    torch.manual_seed(seed)
    model = SpanModel(
        Settings(width=8, feed_forward=8, heads=2, layers=1, radius=2, attention_noise=0),
        vocabulary,
        UserCode(),
    )
    return model.double().eval().requires_grad_(False)
