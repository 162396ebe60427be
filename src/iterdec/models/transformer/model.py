"""The Transformer with the readers that make decoding quick."""

from functools import partial

from torch import Tensor

from iterdec.core.settings import Settings
from iterdec.models.packing import Packing
from iterdec.models.readers import Reader
from iterdec.models.transformer.attention import Cache
from iterdec.models.transformer.compiled import compiled_reader
from iterdec.models.transformer.network import TransformerNetwork
from iterdec.models.transformer.positions import POSITIONS, Positions
from iterdec.models.user_code import UserCode, instance


class Transformer(TransformerNetwork):
    def _reader(self, source: Tensor) -> Reader:
        return compiled_reader(self, source) or CachedReader(self, source)


class CachedReader:
    def __init__(self, model: Transformer, source: Tensor) -> None:
        self._model, self._memory = model, model.encode(source)
        self._caches = [Cache(context) for context in self._memory.contexts]

    def read(self, tokens: Tensor, firsts: Tensor) -> Tensor:
        packing = Packing(tokens, firsts)
        states = self._model.decode(self._memory, tokens, packing, self._caches)
        return self._model.logits(self._memory.ids, self._memory.states, states, packing)

    def select(self, rows: Tensor) -> None:
        self._memory = self._memory.select(rows)
        for cache in self._caches:
            cache.select(rows)


def build(settings: Settings, vocabulary: int, code: UserCode) -> Transformer:
    kind, sizes = code.positions or POSITIONS[settings.positions], (settings.width, settings.heads)
    return Transformer(
        vocabulary,
        width=settings.width,
        hidden=settings.feed_forward,
        heads=settings.heads,
        layers=settings.layers,
        positions=partial(instance, kind, Positions, *sizes, settings.radius),
        copy=settings.copy_decoder,
        norm=settings.norm,
        dropout=settings.dropout,
        label_smoothing=settings.label_smoothing,
    )
