"""The tagger's layers, and the tables that it makes from its training steps."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from iterdec.core.kinds import DIGIT, KINDS, PLACES, fold
from iterdec.core.settings import Settings
from iterdec.core.vocabulary import PAD, RESERVED, UNKNOWN
from iterdec.models.batching import StepTable, by_length
from iterdec.models.dropout import Dropout
from iterdec.models.ids import known
from iterdec.models.lstm import both_ways
from iterdec.models.tagger import alignment, labels, ngrams
from iterdec.models.tagger.alignment import Ints
from iterdec.models.tagger.labels import Pairs
from iterdec.models.user_code import UserCode

EMBEDDING, REACH, FEATURES = 32, 2, 128
"""The first layer makes so many features of a token and of those in reach on each side."""
SAMPLE, BATCH_TOKENS = 8000, 8192
"""So many steps take part in every round of alignment, and the others only in the last."""


class TaggerNetwork(nn.Module):
    """The sizes of its tables and of its last layer come from `study`, or from a checkpoint."""

    labels: Tensor  # [labels, code]
    sources: Tensor
    """For each label, how many different sources use it."""
    slots: Tensor
    scores: Tensor
    """With `slots`, the alignment's scores that are finite."""
    ranks: Tensor
    """What stands for each word in an n-gram. It tells neither the rows' order nor any digit."""
    ngrams: Tensor
    safe_ngrams: Tensor
    """A table to share in its place, since the rows can be read back from the whole one."""

    def __init__(self, settings: Settings, vocabulary: int, code: UserCode) -> None:
        super().__init__()
        self.unknown_rate, self.drop = settings.unknown_rate, Dropout(settings.dropout)
        self.seed = settings.seed
        self.word, self.kind = nn.Embedding(vocabulary, EMBEDDING), nn.Embedding(KINDS, EMBEDDING)
        nn.init.zeros_(self.kind.weight)  # So a kind that training lacks adds nothing.
        self.window = nn.Linear((2 * REACH + 1) * EMBEDDING, FEATURES)
        sizes = [FEATURES] + [2 * settings.width] * (settings.layers - 1)
        self.readers = nn.ModuleList(
            nn.LSTM(size, settings.width, batch_first=True) for size in sizes for _ in range(2)
        )
        self.weight = nn.Parameter(torch.zeros(0, 2 * settings.width))
        self.bias = nn.Parameter(torch.zeros(0))
        self.register_buffer("labels", torch.zeros(0, alignment.LONGEST, dtype=torch.int64))
        kinds = dict.fromkeys(("sources", "slots", "ranks"), torch.int64) | {
            "scores": torch.float32
        }
        for name, kind in (kinds | dict.fromkeys(("ngrams", "safe_ngrams"), torch.int32)).items():
            self.register_buffer(name, torch.zeros(0, dtype=kind))
        self.register_load_state_dict_pre_hook(_take_sizes)  # type: ignore[no-untyped-call]

    @property
    def vocabulary(self) -> int:
        return self.word.num_embeddings

    @property
    def layers(self) -> list[tuple[nn.LSTM, nn.LSTM]]:
        own = [one for one in self.readers if isinstance(one, nn.LSTM)]
        return list(zip(own[::2], own[1::2], strict=True))

    def log_probs(self, ids: Tensor, wanted: Tensor | None = None) -> Tensor:
        """[rows, places, label]. Training gives the right labels, to choose tokens to hide."""
        words = known(ids % PLACES, self.vocabulary)
        if wanted is not None:  # Where most tokens are copied, an unseen one always is.
            copied = wanted == labels.COPIED
            may_hide = copied | (2 * copied.sum() < ids.count_nonzero())
            hidden = may_hide & (torch.rand_like(words.float()) < self.unknown_rate)
            words = words.masked_fill(hidden, UNKNOWN)
        states = (self.word(words) + self.kind(ids // PLACES)) * (ids != PAD)[..., None]
        states = nn.functional.pad(states, (0, 0, REACH, REACH)).unfold(1, 2 * REACH + 1, 1)
        states = self.drop(self.window(states.mT.flatten(2)).relu())
        for forwards, backwards in self.layers:
            states = self.drop(both_ways(forwards, backwards, states, ids != PAD))
        return nn.functional.linear(states, self.weight, self.bias).log_softmax(-1)

    def labelled(self, pairs: Pairs) -> Tensor:
        """[rows, places]: the number of each token's label, by the best alignment."""
        numbers = labels.numbers_of(pairs.labels(self._alignment), self.labels.cpu().numpy())
        return torch.from_numpy(numbers).to(self.labels.device)

    def units(self, words: Tensor, numbers: Tensor) -> Tensor:
        """For [rows, places] and the labels [rows, ways, places], what the n-grams are made of."""
        units = self.ranks[known(words, self.vocabulary)][:, None] * labels.MOST + numbers
        ends = (words != PAD).sum(1)[:, None, None]
        places = torch.arange(-1, words.shape[1] + 1, device=words.device)
        units = nn.functional.pad(units, (1, 1), value=ngrams.OPENING)
        return units.where(places != ends, ngrams.CLOSING).where(places <= ends, ngrams.OUTSIDE)

    @torch.no_grad()
    def study(self, steps: StepTable) -> None:
        """A model that starts from another's weights keeps its alignment and adds to its labels."""
        sizes, rng = steps.sizes(), np.random.default_rng(self.seed)

        def batches(indices: Sequence[int]) -> list[Pairs]:
            groups = by_length(indices, sizes, BATCH_TOKENS)
            return [Pairs([steps[index] for index in group]) for group in groups]

        every, scores = batches(range(len(steps))), self._alignment
        if not len(self.labels):
            sample = batches(rng.permutation(len(steps))[:SAMPLE].tolist())
            scores = alignment.learn([one.stretches() for one in sample], rng)
        self._alignment = alignment.counted(one.stretches().best(scores) for one in every)
        slots = np.flatnonzero(np.isfinite(self._alignment))
        self.slots, self.scores = map(torch.from_numpy, (slots, self._alignment[slots]))
        used = (one.labels(self._alignment)[one.inputs != PAD].astype(np.int32) for one in every)
        self._list(np.concatenate([*used], dtype=np.int64))
        self.ranks = torch.tensor(_ranks(steps.vocabulary.words))
        self._count(every)

    def _list(self, used: Ints) -> None:
        before = len(self.labels)
        listed = self.labels.numpy() if before else labels.FIRST
        self.labels = torch.from_numpy(labels.extended(listed, used, self.vocabulary))
        more, generator = len(self.labels) - before, torch.Generator().manual_seed(self.seed)
        fresh = torch.randn(more, self.weight.shape[1], generator=generator) / 8
        self.weight.data = torch.cat([self.weight, fresh])
        self.bias.data = nn.functional.pad(self.bias, (0, more))

    def _count(self, batches: list[Pairs]) -> None:
        rows, sources, uses = [], [], []
        for pairs in batches:
            numbers = self.labelled(pairs)
            words = torch.from_numpy(pairs.inputs // 2)
            units = self.units(words, numbers[:, None])[:, 0].numpy()
            rows.append(units[inside := units != ngrams.OUTSIDE])
            keys = labels.keys_of(pairs.inputs // 2)
            sources.append(keys.repeat(inside.sum(1)))
            uses.append((keys[:, None] * labels.MOST + numbers.numpy())[pairs.inputs != PAD])
        different = torch.from_numpy(np.concatenate(uses)).unique()
        self.sources = (different % labels.MOST).bincount(minlength=len(self.labels))
        orders = ngrams.count(np.concatenate(rows), np.concatenate(sources))
        self.ngrams, self.safe_ngrams = (
            torch.from_numpy(ngrams.tabled(*ngrams.terms_of(orders, to_share)))
            for to_share in (False, True)
        )

    @cached_property
    def _alignment(self) -> alignment.Scores:
        scores = alignment.no_scores()
        scores[self.slots.cpu().numpy()] = self.scores.cpu().numpy()
        return scores


def _take_sizes(network: nn.Module, weights: Mapping[str, Tensor], prefix: str, *_: object) -> None:
    vars(network).pop("_alignment", None)
    for name, value in *network.named_parameters(recurse=False), *network.named_buffers():
        rows = len(weights.get(prefix + name, value))
        value.data = value.new_zeros(rows, *value.shape[1:])


def _ranks(words: Sequence[str]) -> list[int]:
    folded = ["0" if fold(word)[1] == DIGIT else word for word in words]
    ranks = {word: rank for rank, word in enumerate(sorted(set(folded)), 2)}
    return [1] * RESERVED + [ranks[word] for word in folded]
