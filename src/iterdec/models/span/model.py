"""The span network as a `Model`: the programs that it is trained on, and its decoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from iterdec.core.steps import NOT_COPIED
from iterdec.core.vocabulary import PAD
from iterdec.models.batching import EncodedStep
from iterdec.models.interface import AttentionMap, Hypothesis, Model, matrices_of
from iterdec.models.kernels import only_predicts
from iterdec.models.span.actions import EMIT, Action, Actions, Memory, program, run
from iterdec.models.span.alignment import choose_programs
from iterdec.models.span.attention import LONG, Sides
from iterdec.models.span.decoder import SpanDecoder
from iterdec.models.span.network import EncoderLayer, SpanNetwork


class SpanModel(SpanNetwork, Model):
    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        # A long step goes alone, or the others would be padded to its length.
        long = [
            row for row, step in enumerate(steps) if max(len(step.input), len(step.output)) > LONG
        ]
        if not long:
            return self._loss(steps)
        short = sorted(set(range(len(steps))).difference(long))
        parts = [part for part in (short, *([row] for row in long)) if part]
        losses = torch.cat([self._loss([steps[row] for row in part]) for part in parts])
        return losses[torch.tensor(short + long).argsort()]

    def start(self, inputs: Sequence[Sequence[int]]) -> SpanDecoder:
        return SpanDecoder(self, inputs)

    def compiled_greedy(
        self, inputs: Sequence[Sequence[int]], limits: Sequence[int]
    ) -> list[Hypothesis] | None:
        compiled = only_predicts(self) and self.compiled()
        return compiled.greedy(inputs, limits) if compiled else None

    def hidden_matrices(self) -> list[Tensor]:
        return matrices_of(module for module in self.modules() if module is not self.token_logits)

    @torch.no_grad()
    def attention_maps(self, step: EncodedStep) -> list[AttentionMap]:
        ids, maps = self.marked([step.input]), []
        states, sides = self.embedding(self._known(ids)), Sides(ids, self.heads)
        for number, layer in enumerate([*self.layers] * self.passes, 1):
            assert isinstance(layer, EncoderLayer)
            weights = layer.attention.weights(layer.norm(states), sides)
            maps.append(AttentionMap(f"encoder layer {number}", "input", weights[0, 1:-1, 1:-1]))
            states = layer(states, sides)
        actions = self._programs(self.encode([step.input]), [step])
        copied = states.new_zeros(len(step.output), len(step.input))
        point = 0
        for kind, _, first, last in zip(*(field[0].tolist() for field in actions), strict=True):
            span = [] if kind == EMIT else [Action(kind, first - 1, last - 1)]
            origins = run(range(len(step.input)), span)
            copied[range(point, point + len(origins)), origins] = 1
            point += max(len(origins), 1)
        return [*maps, AttentionMap("copies", "output", copied)]

    def _loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        memory = self.encode([step.input for step in steps])
        return self.program_loss(memory, self._programs(memory, steps))

    def _programs(self, memory: Memory, steps: Sequence[EncodedStep]) -> Actions:
        """From provenance where a step has any, and otherwise by the model's own alignment."""
        rows = [row for row, step in enumerate(steps) if max(step.origins) == NOT_COPIED]
        if len(rows) == len(steps):
            return choose_programs(self, memory, steps)
        programs = self._from_provenance(steps)
        if rows:
            part = Memory(*(field[rows] for field in memory))
            chosen = choose_programs(self, part, [steps[row] for row in rows])
            # So far these rows emit every token, so no program of theirs is longer.
            count = chosen.kinds.shape[1]
            programs.tokens[rows, count:] = PAD
            for field, values in zip(programs, chosen, strict=True):
                field[rows, :count] = values
        return programs

    def _from_provenance(self, steps: Sequence[EncodedStep]) -> Actions:
        programs = [program(step.output, step.origins) for step in steps]
        longest = max(map(len, programs))
        table = []
        for actions in programs:
            cursor = 0
            for kind, first, last in actions:
                if kind == EMIT:
                    table.append((kind, first, cursor, cursor))
                else:
                    cursor = last + 1
                    table.append((kind, PAD, first + 1, cursor))
            table += [(EMIT, PAD, 0, 0)] * (longest - len(actions))
        fields = torch.from_numpy(np.array(table, np.int64)).to(self.embedding.weight.device)
        kinds, tokens, firsts, lasts = fields.view(len(steps), longest, 4).unbind(-1)
        return Actions(kinds, self._known(tokens), firsts, lasts)
