"""The span model's programs as a sequence of decisions, for search."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from iterdec.core.vocabulary import HALT, PAD, STOP
from iterdec.models.span.actions import BACKWARD, EMIT, Action, Actions, Memory, run
from iterdec.models.span.attention import MASKED
from iterdec.models.span.network import SpanNetwork


class SpanDecoder:
    """The span model as a `Decoder`: decisions alternate between an action's start and its end."""

    def __init__(self, model: SpanNetwork, inputs: Sequence[Sequence[int]]) -> None:
        self._model, self._inputs = model, inputs
        self._memory = model.encode(inputs)
        self._ids = model.marked(inputs)
        self._length = self._memory.states.shape[1]
        self._action = model.opening(self._memory)
        self._states, self._carried = model.decode(self._memory, self._action, None)
        self._written = torch.zeros_like(self._action.kinds[:, 0])
        self._at_start = True

    def log_probs(self) -> Tensor:
        model, action = self._model, self._action
        if self._at_start:
            logits = model.start_logits(self._memory, self._states, action.lasts)[:, 0]
            words = EMIT * self._length
            logits[:, words : words + STOP] = MASKED  # `PAD`, `UNKNOWN` and `START`.
        else:
            logits = model.end_logits(self._memory, self._states, action.kinds, action.firsts)[:, 0]
        F.threshold(logits, MASKED, -torch.inf, inplace=True)
        # With a large vocabulary, fresh memory for the result costs more than the sums do.
        in_place = logits.is_cpu and not logits.requires_grad
        return torch.log_softmax(logits, -1, out=logits if in_place else None)

    def writing(self, words: Tensor) -> Tensor:
        places, action = words[..., 0].gather(1, self._ids), self._action
        if self._at_start:
            return torch.cat([places, places, words[..., 0]], 1)
        # A copy writes all that lies between its ends.
        before = places.cumsum(1) - places.long() * (action.kinds == BACKWARD)
        return before != before.gather(1, action.firsts)

    def advance(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        choices, cursors = choices[:, None], self._action.lasts
        if self._at_start:
            kinds = (choices // self._length).clamp(max=EMIT)
            values, emits = choices - kinds * self._length, kinds == EMIT
            tokens = values.where(emits, PAD)
            self._action = Actions(kinds, tokens, cursors.where(emits, values), cursors)
            complete = ((tokens == STOP) | (tokens == HALT))[:, 0]
        else:
            self._action = self._action._replace(lasts=choices)
            self._written = self._written + (choices - self._action.firsts)[:, 0].abs() + 1
            self._states, self._carried = self._model.decode(
                self._memory, self._action, self._carried
            )
            complete = torch.zeros_like(self._written, dtype=torch.bool)
        self._at_start = not self._at_start
        return complete, self._written

    def select(self, rows: Tensor) -> None:
        self._memory = Memory(*(field.index_select(0, rows) for field in self._memory))
        self._action = Actions(*(field[rows] for field in self._action))
        self._states, self._carried = self._states[rows], self._carried[:, rows]
        self._written, self._ids = self._written[rows], self._ids[rows]

    def spell(self, index: int, choices: Sequence[int]) -> list[int]:
        actions = []
        for at in range(0, len(choices), 2):
            if choices[at] >= EMIT * self._length:
                actions.append(Action(EMIT, choices[at] - EMIT * self._length))
            else:
                kind, first = divmod(choices[at], self._length)
                actions.append(Action(kind, first - 1, choices[at + 1] - 1))
        return run(self._inputs[index], actions)
