"""The typed settings of a training run."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from iterdec.core.errors import InputError, describe, unknown_name
from iterdec.core.notation import Notation, listed
from iterdec.core.plugins import names_code
from iterdec.core.steps import Rule, Unit

GENERATED, OFFICIAL = "generated", "official"
GENERATED_EXAMPLES = 30_000
IN_PYTHON = "examples in Python"
"""In place of a file's name, for examples that the task itself holds."""

POSITION_NAMES = ("relative", "absolute", "rope", "alibi", "none")
ALTERNATIVES = ({"updates", "seconds"}, {"batch_tokens", "batch_steps"})
"""Exactly one of each pair is set, so setting one clears the other."""

Overrides = Mapping[str, object]
"""Some settings, by name, to be laid over others."""
Origin = Literal["family", "task", "preset", "pairs", "steps", "earlier run", "user"]
"""Where a setting's value may come from. Each overrides those before it."""
PATHS = ("data", "valid", "test", "start_from")


def as_columns(value: object) -> object:
    """A column may be given by its number, and a list of one column is that column."""
    given = value if isinstance(value, list | tuple) else [value]
    names = tuple(str(name) if type(name) is int else name for name in given)
    if not names or any(name == "" for name in names):
        raise ValueError("a column needs a name or a number")
    return names[0] if len(names) == 1 else names


Columns = Annotated[str | tuple[str, ...], BeforeValidator(as_columns)]


class Settings(BaseModel):
    """Each field is also a flag of `train`, a key of its TOML file and a keyword in Python."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    scheme: str | None = None
    """How to unroll examples into steps: the task's best by default, or discovered from pairs."""
    model: str = "span"
    """span, transducer, tagger, cursors, transformer, rnn or file.py:name; for pairs, by trial."""
    ensemble: int = Field(default=1, ge=1, le=64)
    """Models to train, side by side on the free cores. They answer together."""
    data: str | None = Field(default=None, min_length=1)
    """A built-in task's data: generated (where it can be), official, or a folder of those files."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the training data, the first weights and the order of batches."""
    start_from: str | None = Field(default=None, min_length=1)
    """A run to go on from, with its weights, settings and examples. It is not changed."""
    updates: int | None = Field(default=2000, ge=1)
    """The budget, in moves of the optimiser."""
    seconds: float | None = Field(default=None, gt=0)
    """A budget in seconds, in place of updates. Such a run cannot be repeated exactly."""
    patience: int | None = Field(default=None, ge=1)
    """Stop, or begin the cooldown, after this many validations in a row with no gain."""

    examples: int | None = Field(default=None, ge=1, le=2_000_000)
    """Examples to train on; by default 30,000 generated ones, or all that the files hold."""
    skip_longer: int | None = Field(default=None, ge=1)
    """Leave examples with more tokens than this out of training and validation."""
    augment: bool = True
    """Add made-up examples, for cogs, scan/addprim_jump and your own pairs."""
    redraw: float = Field(default=0.0, ge=0, le=1)
    """The share of training steps in which what is only copied is drawn again."""
    valid: str | None = Field(default=None, min_length=1)
    """A file to validate on, in place of held-out examples."""
    test: str | None = Field(default=None, min_length=1)
    """A file to test on. The run keeps it for `eval`, and never trains on its rows."""
    hold_out: Literal["random", "longest", "none"] = "random"
    """Which tenth of a file's sources to test on. With none, other models give the score."""
    grouped: bool = False
    """Hold out together the rows that are about one word. It is on for your own pairs."""
    valid_longest: float = Field(default=0.0, ge=0, le=1)
    """The share of a file's validation examples that are its longest sources."""
    valid_examples: int = Field(default=512, ge=1, le=100_000)
    """Examples to hold out for validation; from files, at most a tenth."""
    valid_every: int = Field(default=500, ge=1)
    """Updates between validations, each of which saves a checkpoint."""

    tokens: Unit = "words"
    """How to split text; for pairs, chosen from them. By characters, spaces are kept exactly."""
    target_tokens: Unit | None = None
    """How to split the answers of pairs, if not like their sources."""
    decompose: bool = False
    """Split characters further, into letters and accents or into jamo (Unicode's NFD)."""
    source_column: Columns = "source"
    """The name of a file's column of sources, or its number from 1. May repeat."""
    feature_column: Columns | None = None
    """A column of tags such as V;PST;1;SG, each of which is one token. May repeat."""
    nested_tags: bool = True
    """Brackets group tags, as in N;ABL(SG;PSS(1,SG))."""
    target_column: Annotated[str, BeforeValidator(as_columns)] = "target"
    """The name of a file's column of answers, or its number from 1."""
    feedback: Rule = "rewrite"
    """For a trace file: an output replaces the input, or the last or all follow the source."""
    joiner: str = ""
    """With feedback last or all, the text between outputs in the answer."""

    batch_tokens: int | None = Field(default=1024, ge=1)
    """Tokens in a batch, whose steps are of similar length."""
    batch_steps: int | None = Field(default=None, ge=1, le=100_000)
    """Steps in a batch, drawn whatever their length, in place of batch-tokens."""
    optimiser: Literal["muon", "adam"] = "muon"
    """Muon on hidden matrices with Adam on the rest, or Adam on everything."""
    learning_rate: float = Field(default=3e-3, gt=0, le=1e6)
    """The peak rate."""
    warmup: int = Field(default=50, ge=0)
    """Updates over which the rate rises."""
    schedule: Literal["linear", "inverse-sqrt", "flat"] = "linear"
    """After warm-up: to zero over the budget's second half, as 1 / sqrt(update), or flat."""
    cooldown: float = Field(default=0.0, ge=0, lt=1)
    """The last share of training, where the rate falls to zero. Patience starts it early."""
    average: int | None = Field(default=None, ge=1)
    """Validate and answer with the weights' moving average over about this many updates."""
    weight_decay: float = Field(default=0.1, ge=0)
    """Weight decay on the hidden matrices."""
    clip: float = Field(default=1.0, ge=0)
    """The greatest norm of the gradient; 0 for no limit."""
    unknown_rate: float = Field(default=0.05, ge=0, le=1)
    """How often a rare word is shown as unknown, so that the model learns to copy unseen words."""
    min_sources: int = Field(default=1, ge=1)
    """A word that answers only copy is unseen unless this many sources have it; 5 for files."""

    width: int = Field(default=64, ge=2, le=4096)
    """The size of a token's state; a multiple of the number of heads."""
    layers: int = Field(default=3, ge=1, le=64)
    """Layers in the encoder, and in the decoder of a transformer or rnn."""
    feed_forward: int = Field(default=128, ge=1, le=16384)
    """The hidden size of feed-forward blocks."""
    heads: int = Field(default=4, ge=1)
    """Attention heads. The span model needs an even number."""
    radius: int = Field(default=4, ge=1, le=1024)
    """The furthest distance that attention tells apart from greater ones."""
    attention_noise: float = Field(default=1.0, ge=0, le=100)
    """For span: the scale of the noise on attention in training, which keeps it sharp."""
    share_layers: bool = False
    """For span: all of the encoder's layers have the same weights."""
    lockstep: bool = False
    """For transducer: start out writing one token for each that it reads, as in a cipher."""
    rounds: int = Field(default=36, ge=1)
    """For cursors: rounds of search, a few seconds each. A promising program gets up to 18 more."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """For all but span: the share of activations dropped in training."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    """For transformer and rnn: the share of a target spread over the vocabulary."""
    positions: str = "relative"
    """For transformer: relative, absolute, rope, alibi, none, or your own as file.py:name."""
    copy_decoder: bool = False
    """For transformer: mix the vocabulary with a pointer into the input."""
    norm: Literal["pre", "post"] = "pre"
    """For transformer: whether normalisation comes before each block or after it."""
    cell: Literal["gru", "lstm", "plain"] = "gru"
    """For rnn: the recurrent cell."""
    attention: Literal["luong-general", "luong-dot", "luong-product", "bahdanau", "none"] = (
        "luong-general"
    )
    """For rnn: how the decoder scores input positions."""
    decoder_start: Literal["encoder", "random"] = "encoder"
    """For rnn: the decoder's first state."""
    teacher_forcing: float = Field(default=1.0, ge=0, le=1)
    """For rnn: how often training feeds the gold token, and not the model's own."""

    tensorboard: bool = False
    """Also write the metrics for TensorBoard, inside the run."""
    device: str = "auto"
    """cpu, cuda, cuda:N, or auto for CUDA where there is one."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the matrix products in training. bfloat16 is for GPUs; weights stay in float32."""
    threads: int = Field(default=1, ge=1, le=1024)
    """CPU threads. A model of the default size gains little from more."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for pair in ALTERNATIVES:
            if sum(getattr(self, name) is not None for name in pair) != 1:
                raise ValueError(f"give one of {' and '.join(sorted(pair))}, not both")
        if self.positions not in POSITION_NAMES and not names_code(self.positions):
            raise unknown_name("positions", self.positions, POSITION_NAMES)
        if self.joiner and self.feedback == "rewrite":
            raise ValueError("a joiner needs feedback last or all")
        return self

    @property
    def notation(self) -> Notation:
        counts = len(listed(self.source_column)), len(listed(self.feature_column))
        nested = self.nested_tags and counts[1] > 0
        return Notation(
            self.tokens, self.target_tokens or self.tokens, *counts, nested, self.decompose
        )

    def spent(self, updates: int, seconds: float) -> float:
        """The share of the budget that this much training has used."""
        return seconds / self.seconds if self.seconds else updates / (self.updates or 1)

    def changed(self, *layers: Overrides) -> "Settings":
        """These settings under each layer of changes in turn."""
        values = merged(self.model_dump(), *layers)
        for name in values:
            if name not in Settings.model_fields:
                raise unknown_name("setting", name, Settings.model_fields)
        cleared = {name: None for pair in ALTERNATIVES for name in pair}
        try:
            return Settings.model_validate(cleared | values)
        except ValidationError as error:
            raise InputError(describe(error)) from None


def merged(*layers: Overrides) -> dict[str, object]:
    """Later layers override earlier ones."""
    values: dict[str, object] = {}
    for layer in layers:
        for pair in ALTERNATIVES:
            if not pair.isdisjoint(layer):
                values = {name: value for name, value in values.items() if name not in pair}
        values |= layer
    return values
