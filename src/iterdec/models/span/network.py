"""The span model's layers: they read a step's input and score a short edit program.

An action takes two decisions. The first is one softmax over forward starts, backward starts and
the vocabulary. The second is where a copy ends; after an emitted token it has a single choice.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from iterdec.core.settings import Settings
from iterdec.core.vocabulary import PAD, START, STOP
from iterdec.models.batching import LARGE_VOCABULARY, by_length
from iterdec.models.blocks import in_blocks_of
from iterdec.models.ids import known, padded
from iterdec.models.kernels import find_kernels, only_predicts
from iterdec.models.span.actions import BACKWARD, EMIT, Actions, Memory
from iterdec.models.span.attention import BLOCK, LONG, MASKED, NearestAttention, Sides
from iterdec.models.span.compiled import Compiled, Shape
from iterdec.models.span.words import Words
from iterdec.models.user_code import UserCode

PART_TOKENS = 2048

READING_NOISE = 1.5
"""On the decoder's softmax attention, as a multiple of the noise's scale."""


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(
            nn.LayerNorm(width),
            nn.Linear(width, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, width),
        )


class EncoderLayer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, radius: int, noise: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = NearestAttention(width, heads, radius, noise)
        self.feed_forward = FeedForward(width, hidden)

    def forward(self, states: Tensor, sides: Sides) -> Tensor:
        states = states + self.attention(self.norm(states), sides)
        return states + self.feed_forward(states)


class SpanNetwork(nn.Module):
    def __init__(self, settings: Settings, vocabulary: int, code: UserCode) -> None:
        super().__init__()
        width, hidden, heads = settings.width, settings.feed_forward, settings.heads
        radius, noise = settings.radius, settings.attention_noise
        self.heads, self.hidden, self.radius, self.noise = heads, hidden, radius, noise
        self.embedding = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embedding.weight, std=0.3)
        self.passes = settings.layers if settings.share_layers else 1
        self.layers = nn.ModuleList(
            EncoderLayer(width, hidden, heads, radius, noise)
            for _ in range(1 if settings.share_layers else settings.layers)
        )
        self.encoder_norm = nn.LayerNorm(width)

        self.kind_embedding = nn.Embedding(3, width)
        self.ends_in = nn.Linear(2 * width, width, bias=False)
        self.recurrence = nn.GRU(width, width, batch_first=True)
        self.attend = nn.Linear(width, heads * (width + 2 * radius + 1))
        self.context_in = nn.Linear(heads * width, width, bias=False)
        self.feed_forward = FeedForward(width, hidden)
        self.decoder_norm = nn.LayerNorm(width)

        self.start_query = nn.Linear(width, 2 * (width + 2 * radius + 1))
        self.token_logits = nn.Linear(width, vocabulary)
        self.end_query = nn.Sequential(
            nn.Linear(3 * width, hidden), nn.ReLU(), nn.Linear(hidden, width + 2 * radius + 1)
        )

    @property
    def many_words(self) -> Words | None:
        """The output layer, if it is too large to keep all of its logits."""
        layer = self.token_logits
        return Words(layer.weight, layer.bias) if layer.out_features > LARGE_VOCABULARY else None

    @property
    def reading_noise(self) -> float:
        """The scale of the noise on the decoder's attention, as it applies now."""
        return READING_NOISE * self.noise * self.training

    def compiled(self) -> Compiled | None:
        """The kernel, if it can stand in for torch."""
        vocabulary, width = self.embedding.weight.shape
        if not (kernels := find_kernels("span", self, self.heads, width)):
            return None
        shape = Shape(vocabulary, self.hidden, self.radius, len(self.layers), self.passes)
        return Compiled(kernels, self, shape, self.heads)

    def program_loss(self, memory: Memory, gold: Actions) -> Tensor:
        previous = self._fed(memory, gold)
        states = self._embed(memory, previous)
        states = states + self._recur(states, None)[0]

        def score(block: slice, states: Tensor, encoded: Tensor) -> Tensor:
            actions = Actions(*(field[:, block] for field in gold))
            cursors = previous.lasts[:, block]
            return self._score(memory._replace(states=encoded), states[:, block], cursors, actions)

        if max(memory.states.shape[1], states.shape[1]) > LONG:
            log_probs = in_blocks_of(BLOCK, score, self, states, memory.states)
        else:
            log_probs = score(slice(None), states, memory.states)
        return -log_probs[..., 0].sum(1)

    def encode(self, inputs: Sequence[Sequence[int]]) -> Memory:
        ids = self.marked(inputs)
        if only_predicts(self) and (compiled := self.compiled()):
            states = compiled.encode(inputs)
        elif self.training or ids.is_cuda:
            states = self._encode(ids)
        else:  # Parts of similar length have little padding, and stay in a CPU's cache.
            lengths = [len(one) + 2 for one in inputs]
            states = self.embedding.weight.new_zeros(*ids.shape, self.embedding.embedding_dim)
            for part in by_length(range(len(inputs)), lengths, PART_TOKENS):
                rows, columns = torch.tensor(part), slice(lengths[part[-1]])
                states[:, columns].index_copy_(0, rows, self._encode(ids[rows, columns]))
        padding = ids == PAD
        return Memory(states, padding, ~padding & (ids != START) & (ids != STOP))

    def opening(self, memory: Memory) -> Actions:
        """What the decoder is fed before its first action: `START`, with the cursor at 0."""
        zeros = torch.zeros_like(memory.padding[:, :1], dtype=torch.long)
        return Actions(zeros + EMIT, zeros + START, zeros, zeros)

    def decode(
        self, memory: Memory, previous: Actions, carried: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The decoder's state after each previous action, and the recurrence's state to carry."""
        states = self._embed(memory, previous)
        history, carried = self._recur(states, carried)
        return self._read(memory, states + history, previous.lasts), carried

    def decode_beams(
        self, memory: Memory, previous: Actions, carried: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Like `decode`, where a row's actions are rivals for one place and not a sequence."""
        states = self._embed(memory, previous)
        history, _ = self._recur(states.flatten(0, 1)[:, None], carried.flatten(0, 1)[None])
        carried = history.view_as(states)
        return self._read(memory, states + carried, previous.lasts), carried

    def start_logits(self, memory: Memory, states: Tensor, cursors: Tensor) -> Tensor:
        """[rows, actions, forward starts + backward starts + vocabulary]"""
        copies = self._copy_logits(memory, states, cursors)
        if not (words := self.many_words) or torch.is_grad_enabled():
            return torch.cat([copies, self.token_logits(states)], dim=-1)
        return words.appended_to(copies, states)

    def start_log_probs(
        self, memory: Memory, states: Tensor, cursors: Tensor, tokens: Tensor, total: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Of each copy, [rows, actions, starts], and of emitting `tokens`, [rows, actions].

        With the `total` of the vocabulary's logits, no other word is scored.
        """
        if total is None:
            log_probs = self.start_logits(memory, states, cursors).log_softmax(-1)
            starts = EMIT * memory.states.shape[1]
            return log_probs[..., :starts], log_probs.gather(2, starts + tokens[..., None])[..., 0]
        copies, layer = self._copy_logits(memory, states, cursors), self.token_logits
        emit = (states * F.embedding(tokens, layer.weight)).sum(-1) + layer.bias[tokens]
        total = total.logaddexp(copies.logsumexp(-1))
        return copies - total[..., None], emit - total

    def end_logits(self, memory: Memory, states: Tensor, kinds: Tensor, firsts: Tensor) -> Tensor:
        """[rows, actions, length]"""
        features = torch.cat([states, memory.at(firsts), self.kind_embedding(kinds)], dim=-1)
        logits = self._point(memory, self.end_query(features), firsts)[:, :, 0]
        offsets = torch.arange(logits.shape[-1], device=logits.device) - firsts[..., None]
        ahead = torch.where(kinds[..., None] == BACKWARD, offsets <= 0, offsets >= 0)
        allowed = torch.where(
            kinds[..., None] == EMIT, offsets == 0, ahead & memory.copyable[:, None]
        )
        # Stick-breaking again: the copy runs on until a position says to stop.
        logits = (logits - 2).masked_fill(~allowed, MASKED)
        costs = F.softplus(logits)
        passed = torch.where(
            kinds[..., None] == BACKWARD, costs.flip(-1).cumsum(-1).flip(-1), costs.cumsum(-1)
        )
        return (logits - passed).masked_fill(~allowed, MASKED)

    def _score(self, memory: Memory, states: Tensor, cursors: Tensor, gold: Actions) -> Tensor:
        """Each action's log-probability, given the recurrence's output: [rows, actions, 1]."""
        states = self._read(memory, states, cursors)
        emits = gold.kinds == EMIT
        real = ~emits | (gold.tokens != PAD)
        total = words.log_total(states, real) if (words := self.many_words) else None
        copies, emit = self.start_log_probs(memory, states, cursors, gold.tokens, total)
        starts = (gold.kinds * memory.states.shape[1] + gold.firsts).masked_fill(emits, 0)
        start = emit.where(emits, copies.gather(2, starts[..., None])[..., 0])
        ends = self.end_logits(memory, states, gold.kinds, gold.firsts).log_softmax(-1)
        return (start[..., None] + ends.gather(2, gold.lasts[..., None])).where(real[..., None], 0)

    def _copy_logits(self, memory: Memory, states: Tensor, cursors: Tensor) -> Tensor:
        starts = self._point(memory, self.start_query(states), cursors)
        return starts.masked_fill(~memory.copyable[:, None, None], MASKED).flatten(2)

    def _encode(self, ids: Tensor) -> Tensor:
        states, sides = self.embedding(self._known(ids)), Sides(ids, self.heads)
        for layer in [*self.layers] * self.passes:
            states = layer(states, sides)
        return self.encoder_norm(states)

    def _embed(self, memory: Memory, actions: Actions) -> Tensor:
        ends = torch.cat([memory.at(actions.firsts), memory.at(actions.lasts)], dim=-1)
        states = self.kind_embedding(actions.kinds) + self.embedding(actions.tokens)
        return states + self.ends_in(ends)

    def _recur(self, states: Tensor, carried: Tensor | None) -> tuple[Tensor, Tensor]:
        # Whatever type autocast is given, cuDNN would take float16, in which gradients underflow.
        with torch.autocast("cuda", enabled=False):
            return self.recurrence(states, carried)

    def _read(self, memory: Memory, states: Tensor, cursors: Tensor) -> Tensor:
        scores = self._point(memory, self.attend(states), cursors)
        if self.reading_noise:
            scores = scores + self.reading_noise * torch.randn_like(scores)
        weights = scores.masked_fill(memory.padding[:, None, None], MASKED).softmax(-1)
        context = weights.flatten(1, 2) @ memory.states  # [rows, actions * heads, width]
        states = states + self.context_in(context.view(*states.shape[:2], -1))
        return self.decoder_norm(states + self.feed_forward(states))

    def _fed(self, memory: Memory, gold: Actions) -> Actions:
        """The action that comes before each of `gold`."""
        pairs = zip(self.opening(memory), gold, strict=True)
        return Actions(*(torch.cat([first, rest[:, :-1]], dim=1) for first, rest in pairs))

    def _point(self, memory: Memory, queries: Tensor, anchors: Tensor) -> Tensor:
        """Score positions by content and clipped distance: [rows, actions, queries, length]."""
        _, length, width = memory.states.shape
        queries = queries.unflatten(-1, (-1, width + 2 * self.radius + 1))
        content = queries[..., :width].flatten(1, 2) @ memory.states.mT * width**-0.5
        offsets = torch.arange(length, device=anchors.device) - anchors[..., None, None]
        bins = offsets.clamp(-self.radius, self.radius) + self.radius
        distance = queries[..., width:].gather(3, bins.expand(-1, -1, queries.shape[2], -1))
        # `MASKED` and the sums along a copy need more digits than bfloat16 has.
        return (content.view_as(distance) + distance).to(self.embedding.weight.dtype)

    def marked(self, inputs: Sequence[Sequence[int]]) -> Tensor:
        return padded([(START, *ids, STOP) for ids in inputs]).to(self.embedding.weight.device)

    def _known(self, ids: Tensor) -> Tensor:
        return known(ids, self.embedding.num_embeddings)
