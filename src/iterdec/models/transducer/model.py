"""The transducer as a `Model`: the likelihood of an output, and its decoder."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from iterdec.core.kinds import CAPITAL, PLACES
from iterdec.core.vocabulary import HALT, PAD, START, STOP
from iterdec.models.batching import EncodedStep
from iterdec.models.families.transducer import FAMILY
from iterdec.models.ids import known, padded
from iterdec.models.interface import AttentionMap, Model, matrices_of
from iterdec.models.kernels import Kernels
from iterdec.models.lstm import recur, transducer_kernels
from iterdec.models.transducer import cursor
from iterdec.models.transducer.compiled import Lattice
from iterdec.models.transducer.network import (
    COPY,
    FLIP,
    INSERT,
    NEVER,
    REPLACE,
    SKIP,
    Moves,
    Source,
    State,
    TransducerNetwork,
    allowed,
)

NODES = 2**16
"""For how many pairs of an output token and a place the moves are held at once."""


class Transducer(TransducerNetwork, Model):
    longest_input = 1024  # Its time grows with the square of the input.

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        source = self.read([step.input for step in steps])
        if kernels := transducer_kernels(self.decoder):
            return self._compiled_loss(kernels, source, steps)
        totals = [
            after.masked_fill(~source.present, NEVER).logsumexp(-1)
            for _, after in self._cursors(source, steps)
        ]
        ends = [len(step.output) - 1 for step in steps]
        return -torch.stack(totals)[ends, range(len(steps))]

    @torch.no_grad()
    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        cursors = self._cursors(self.read([step.input]), [step])
        weights = torch.cat([writing for writing, _ in cursors]).softmax(-1)[:, :-1]
        tags = len(step.input) - weights.shape[1]
        return [AttentionMap("cursor", "output", nn.functional.pad(weights, (0, tags)))]

    def _cursors(
        self, source: Source, steps: Sequence[EncodedStep]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """For each output token, the chance of the output so far with the cursor at each place.

        First as the token is written, and then after that.
        """
        where, state = cursor.at_start(source.words), None
        size = max(1, NODES // source.words.numel())
        pieces = (one.split(size, 1) for one in _outputs(source, steps))
        for wanted, before, matches in zip(*pieces, strict=True):
            moves, state = self.moves(source, before, matches, state)
            skips = cursor.skipped(moves.actions[..., SKIP])
            parts = (moves.stay, moves.jump, moves.land, skips, *self.ways(source, moves, wanted))
            for *moving, in_place, moving_on in zip(*(one.unbind(1) for one in parts), strict=True):
                there = cursor.moved(where, *moving)
                where = cursor.after_writing(there, in_place, moving_on)
                yield there.detach() + torch.logaddexp(in_place, moving_on).detach(), where

    def _compiled_loss(
        self, kernels: Kernels, source: Source, steps: Sequence[EncodedStep]
    ) -> Tensor:
        outputs, written, matches = _outputs(source, steps)
        fed, tags = self.fed(source, written, matches)
        states, landing = self.for_places(source, recur(self.decoder, fed), tags)
        words, capital = outputs % PLACES, outputs // PLACES == CAPITAL
        same = source.words[:, None] == words[..., None]
        emitted = known(words, self.vocabulary).where((words < self.vocabulary) | ~same.any(-1), -1)
        same_case = (source.kinds[:, None] == CAPITAL) == capital[..., None]
        lattice = Lattice(
            lengths=torch.stack([(outputs != PAD).sum(1), source.present.sum(1)], -1),
            wanted=torch.stack([emitted, capital.long()], -1),
            allowed=allowed(source).long(),
            matches=matches,
            copies=torch.where(same_case, COPY, FLIP) * same,
        )
        heads = self.match.weight, self.gates, self.word_logits
        return lattice.losses(kernels, (states, source.states, landing), *heads)

    def ways(self, source: Source, moves: Moves, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The chance of writing each of `outputs` at each place: staying there, and moving on."""
        words, capital = (outputs % PLACES)[..., None], (outputs // PLACES == CAPITAL)[..., None]
        index = known(words, self.vocabulary).expand_as(moves.stay)
        emitted = moves.words.gather(-1, index[..., None])[..., 0]
        emitted = emitted + moves.cases[..., 1].where(capital, moves.cases[..., 0])
        same = source.words[:, None] == words
        # An unseen word must be copied if it can be. Otherwise it is scored as `UNKNOWN`.
        emitted = emitted.masked_fill((words >= self.vocabulary) & same.any(-1, True), NEVER)
        actions, same_case = moves.actions.unbind(-1), (source.kinds[:, None] == CAPITAL) == capital
        copied = actions[COPY].where(same_case, actions[FLIP])
        copied = copied.masked_fill(~same, NEVER)
        return actions[INSERT] + emitted, torch.logaddexp(copied, actions[REPLACE] + emitted)

    def longest_output(self, tokens: int) -> int:
        return FAMILY.longest + 2 * tokens

    def start(self, inputs: Sequence[Sequence[int]]) -> "TransducerDecoder":
        return TransducerDecoder(self, self.read(inputs))

    def hidden_matrices(self) -> list[Tensor]:
        outer = self.gates, self.word_logits
        return matrices_of(module for module in self.modules() if module not in outer)


def _outputs(source: Source, steps: Sequence[EncodedStep]) -> tuple[Tensor, Tensor, Tensor]:
    """Each output token, the one that was written before it, and the matches by then."""
    outputs = padded([step.output for step in steps]).to(source.words.device)
    written = nn.functional.pad(outputs[:, :-1], (1, 0), value=START)
    return outputs, written, cursor.all_matches(source.words, written)


class TransducerDecoder:
    """A choice is a token: twice its word, and one more for a capital."""

    def __init__(self, model: Transducer, source: Source) -> None:
        self._model, self._source = model, source
        self._words = max(model.vocabulary, int(source.words.max()) + 1)
        self._cursor = cursor.at_start(source.words)
        self._matches = torch.zeros_like(source.words)
        self._written = torch.full_like(source.words[:, :1], START)
        self._state: State | None = None
        self._length = 0

    def log_probs(self) -> Tensor:
        model, source = self._model, self._source
        moves, self._state = model.moves(source, self._written, self._matches[:, None], self._state)
        self._moves = moves
        skips = cursor.skipped(moves.actions[..., SKIP])
        moving = (one[:, 0] for one in (moves.stay, moves.jump, moves.land, skips))
        self._cursor = cursor.moved(self._cursor, *moving).masked_fill(~source.present, NEVER)
        actions = (self._cursor[..., None] + moves.actions[:, 0]).exp().unbind(-1)
        cases = (actions[INSERT] + actions[REPLACE])[..., None] * moves.cases[:, 0].exp()
        emitted = (moves.words[:, 0].exp().mT @ cases).flatten(1)
        chances = nn.functional.pad(emitted, (0, 2 * self._words - emitted.shape[1]))
        own = 2 * source.words + (source.kinds == CAPITAL)
        chances.scatter_add_(1, own, actions[COPY]).scatter_add_(1, own ^ 1, actions[FLIP])
        chances[:, : 2 * STOP] = chances[:, 2 * STOP + 1] = chances[:, 2 * HALT + 1] = 0
        return chances.log().clamp(max=0)

    def writing(self, words: Tensor) -> Tensor:
        return words.flatten(1)

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        words = choices // 2
        self._written = (words + choices % 2 * CAPITAL * PLACES)[:, None]
        ways = self._model.ways(self._source, self._moves, self._written)
        after = cursor.after_writing(self._cursor, *(way[:, 0] for way in ways))
        self._cursor = after.log_softmax(-1)
        self._matches = cursor.longer_matches(self._matches, self._source.words == words[:, None])
        self._length += 1
        complete = (words == STOP) | (words == HALT)
        return complete, self._length - complete.long()

    def select(self, rows: Tensor) -> None:
        self._source, self._written = self._source.select(rows), self._written[rows]
        self._cursor, self._matches = self._cursor[rows], self._matches[rows]
        if self._state is not None:
            self._state = self._state[0][:, rows], self._state[1][:, rows]
            self._moves = self._moves.select(rows)

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        return [choice // 2 + choice % 2 * CAPITAL * PLACES for choice in choices]
