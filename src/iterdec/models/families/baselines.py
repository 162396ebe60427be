"""The paper's Transformer and the recurrent models, which write one token at a time."""

from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.models.families.family import ATTENTION, Family, check_float32, check_heads

REGULARISERS = ("dropout", "label_smoothing")


def _check_rnn(settings: Settings) -> None:
    check_float32(settings)
    if (settings.attention, settings.decoder_start) == ("none", "random"):
        raise InputError("with a random start and no attention, an rnn never sees the source")


TRANSFORMER = Family(
    "iterdec.models.transformer.model:Transformer",
    (*ATTENTION, *REGULARISERS, "positions", "copy_decoder", "norm"),
    check_heads,
    defaults={"layers": 6, "feed_forward": 256, "radius": 8},
)
RNN = Family(
    "iterdec.models.rnn:RecurrentModel",
    ("layers", *REGULARISERS, "cell", "attention", "decoder_start", "teacher_forcing"),
    _check_rnn,
    defaults={"layers": 1, "width": 128},
)
