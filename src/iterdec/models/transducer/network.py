"""The transducer's layers: what it may do at each place in the source, after each output token."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from iterdec.core.kinds import CAPITAL, KINDS, PLACES, SMALL, TAG
from iterdec.core.settings import Settings
from iterdec.core.vocabulary import PAD, STOP, UNKNOWN
from iterdec.models.dropout import Dropout
from iterdec.models.ids import known, padded
from iterdec.models.lstm import both_ways
from iterdec.models.user_code import UserCode

SKIP, COPY, FLIP, INSERT, REPLACE = range(5)
"""What the cursor can do. `FLIP` copies a letter in its other case."""
JUMP = 5
NEVER = -1e4
"""The log-probability of what cannot be. Unlike -inf, it has a gradient that is a number."""
LONGEST_MATCH = 4

State = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Source:
    """A batch of inputs, with their tags set apart, and each closed by `STOP`."""

    words: Tensor  # [rows, places]
    kinds: Tensor
    present: Tensor
    states: Tensor  # [rows, places, hidden]
    keys: Tensor  # The same shape, for choosing where to jump.
    tags: Tensor  # [rows, width]

    def select(self, rows: Tensor) -> "Source":
        return Source(*(value[rows] for value in vars(self).values()))


@dataclass(frozen=True)
class Moves:
    """Log-probabilities for each row, output token and place."""

    stay: Tensor
    jump: Tensor
    land: Tensor
    actions: Tensor  # [..., action]
    words: Tensor  # [..., word], for `INSERT` and `REPLACE`
    cases: Tensor  # [..., 2]: that word as it is, and as a capital

    def select(self, rows: Tensor) -> "Moves":
        return Moves(*(value[rows] for value in vars(self).values()))


class TransducerNetwork(nn.Module):
    def __init__(self, settings: Settings, vocabulary: int, code: UserCode) -> None:
        super().__init__()
        width, hidden = settings.width, 2 * settings.width
        self.unknown_rate = settings.unknown_rate
        self.drop, self.drop_less = Dropout(settings.dropout), Dropout(settings.dropout / 2)
        self.word = nn.Embedding(vocabulary, width)
        self.kind = nn.Embedding(KINDS, width)
        self.longest_match = nn.Embedding(LONGEST_MATCH + 1, width)
        self.match = nn.Embedding(LONGEST_MATCH + 1, hidden)
        self.tag_mix = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.forwards = nn.LSTM(width, width, batch_first=True)
        self.backwards = nn.LSTM(width, width, batch_first=True)
        self.from_source = nn.Linear(hidden + width, 2 * hidden)
        self.trigrams = nn.Linear(3 * width, hidden)
        self.from_trigrams = nn.Linear(hidden, hidden)
        self.decoder = nn.LSTM(2 * width, hidden, batch_first=True)
        self.from_output = nn.Linear(hidden + width, 2 * hidden)
        self.gates = nn.Linear(hidden, 5 + 3)
        self.word_logits = nn.Linear(hidden, vocabulary)
        with torch.no_grad():
            for table in self.word, self.kind, self.longest_match, self.match:
                table.weight.mul_(0.3)
            # At first it copies from left to right, so that it finds the plainest alignment.
            self.gates.bias.copy_(torch.tensor([0, 2, 0, 0, 0, -3, 0, -2]))
            if settings.lockstep:  # Among few letters, it would find a copy of any by skipping.
                self.gates.bias[[SKIP, INSERT, REPLACE, JUMP]] += torch.tensor([-2, -2, 2, -2])

    @property
    def vocabulary(self) -> int:
        return self.word.num_embeddings

    def read(self, inputs: Sequence[Sequence[int]]) -> Source:
        device = self.word.weight.device
        ids = padded([[*(id_ for id_ in row if id_ // PLACES != TAG), STOP] for row in inputs])
        tags = padded([[PAD, *(id_ for id_ in row if id_ // PLACES == TAG)] for row in inputs])
        ids, tags = ids.to(device), tags.to(device)
        words, kinds, present = ids % PLACES, ids // PLACES, ids != PAD
        tokens = self.drop(self._embed(words, kinds, may_hide=present))
        context = self.drop(both_ways(self.forwards, self.backwards, tokens, present))
        states, keys = self.from_source(torch.cat([context, tokens], -1)).chunk(2, -1)
        states = states + self._summary(words, present)[:, None]
        return Source(words, kinds, present, states, keys, self._tags(tags % PLACES))

    def moves(
        self, source: Source, written: Tensor, matches: Tensor, state: State | None = None
    ) -> tuple[Moves, State]:
        """What may follow each of the ids `written`, [rows, tokens].

        `matches` is [rows, tokens, places]: for how many tokens the output so far ends as the
        source before that place does. It stands in for a memory of what was just copied.
        """
        fed, tags = self.fed(source, written, matches)
        outputs, new_state = self.decoder(fed, state)
        states, landing = self.for_places(source, outputs, tags)
        joint = (states[:, :, None] + source.states[:, None] + self.match(matches)).relu()
        actions, jump, land, capital = self.gates(joint).split([5, 1, 1, 1], -1)
        land = land[..., 0] + landing
        logsigmoid = nn.functional.logsigmoid
        moves = Moves(
            stay=logsigmoid(-jump[..., 0]),
            jump=logsigmoid(jump[..., 0]),
            land=land.masked_fill(~source.present[:, None], NEVER).log_softmax(-1),
            actions=actions.masked_fill(~allowed(source)[:, None], NEVER).log_softmax(-1),
            words=self.word_logits(joint).log_softmax(-1),
            cases=logsigmoid(torch.cat([-capital, capital], -1)),
        )
        return moves, new_state

    def fed(self, source: Source, written: Tensor, matches: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's input, and the tags that are part of it."""
        words = written % PLACES
        # A copy has the kind of its original. Of any other token, only the case is known.
        same = source.words[:, None] == words[..., None]
        kinds = (source.kinds[:, None] * same).amax(-1)
        kinds = kinds.where(kinds != CAPITAL, SMALL).where(written // PLACES != CAPITAL, CAPITAL)
        tokens = self._embed(words, kinds, same.any(-1)) + self.longest_match(matches.amax(-1))
        tags = source.tags[:, None].expand_as(tokens)
        return torch.cat([self.drop(tokens), tags], -1), tags

    def for_places(self, source: Source, outputs: Tensor, tags: Tensor) -> tuple[Tensor, Tensor]:
        """From the decoder's outputs, a state for each token and its leaning to each place."""
        states, queries = self.from_output(torch.cat([self.drop(outputs), tags], -1)).chunk(2, -1)
        return states, queries @ source.keys.mT / queries.shape[-1] ** 0.5

    def _embed(self, words: Tensor, kinds: Tensor, may_hide: Tensor) -> Tensor:
        words = known(words, self.vocabulary)
        if self.training:  # So that a token's kind is enough to copy it by.
            hidden = may_hide & (torch.rand(words.shape, device=words.device) < self.unknown_rate)
            words = words.masked_fill(hidden & (words > STOP), UNKNOWN)
        return self.word(words) + self.kind(kinds)

    def _tags(self, words: Tensor) -> Tensor:
        """Their order does not matter, and one that training never had is passed over."""
        is_known = (words != PAD) & (words < self.vocabulary)
        total = self.drop_less((self.word(words * is_known) * is_known[..., None]).sum(1))
        return total + self.tag_mix(total)

    def _summary(self, words: Tensor, present: Tensor) -> Tensor:
        """Which runs of three tokens the source holds, in any place and in any case."""
        plain = self.drop_less(self.word(known(words, self.vocabulary))) * present[..., None]
        plain = nn.functional.pad(plain, (0, 0, 1, 1))
        found = self.trigrams(torch.cat([plain[:, :-2], plain[:, 1:-1], plain[:, 2:]], -1)).relu()
        return self.from_trigrams(self.drop((found * present[..., None]).amax(1)))


def allowed(source: Source) -> Tensor:
    """[rows, places, action]. At the end of the source, it can only insert."""
    inside = source.words > STOP
    has_case = (source.kinds == CAPITAL) | (source.kinds == SMALL)
    return torch.stack([inside, inside, has_case, torch.ones_like(inside), inside], -1)
