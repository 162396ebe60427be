"""Training settings, and how a preset, a task, a TOML file and flags combine into them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from iterdec.data.text import read_lines
from iterdec.errors import InputError, quoted, unknown_name

GENERATED, OFFICIAL = "generated", "official"
GENERATED_EXAMPLES = 30_000


class Settings(BaseModel):
    """Each field is also a flag of `train`, a key of its TOML file and a keyword in Python."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    scheme: str | None = None
    """How examples are unrolled into steps; by default the task's best."""
    model: Literal["span"] = "span"
    """The model family."""
    data: str = Field(default=GENERATED, min_length=1)
    """Training data: generated, official, or a folder laid out like the official files."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the training data, the first weights and the order of batches."""
    updates: int | None = Field(default=2000, ge=1)
    """The budget, in moves of the optimiser."""
    seconds: float | None = Field(default=None, gt=0)
    """A budget in seconds, in place of updates. Such a run cannot be repeated exactly."""

    examples: int | None = Field(default=None, ge=1, le=2_000_000)
    """Examples to train on; by default 30,000 generated ones, or all that the files hold."""
    valid_examples: int = Field(default=512, ge=1, le=100_000)
    """Examples held out for validation; from files, at most a tenth."""
    valid_every: int = Field(default=500, ge=1)
    """Updates between validations, each of which saves a checkpoint."""

    batch_tokens: int = Field(default=1024, ge=1)
    """Input tokens in a batch."""
    learning_rate: float = Field(default=3e-3, gt=0)
    """The peak rate. It is flat after warm-up, and falls to zero over the budget's second half."""
    warmup: int = Field(default=50, ge=0)
    """Updates over which the rate rises."""
    weight_decay: float = Field(default=0.1, ge=0)
    """Weight decay on the hidden matrices."""
    unknown_rate: float = Field(default=0.05, ge=0, le=1)
    """How often a rare word is shown as unknown, so that the model learns to copy unseen words."""

    width: int = Field(default=64, ge=2, le=4096)
    """The size of a token's state; a multiple of the number of heads."""
    feed_forward: int = Field(default=128, ge=1, le=16384)
    """The hidden size of feed-forward blocks."""
    layers: int = Field(default=3, ge=1, le=64)
    """Encoder layers."""
    heads: int = Field(default=4, ge=2, multiple_of=2)
    """Attention heads; half look left and half look right."""
    radius: int = Field(default=4, ge=1, le=1024)
    """The furthest distance that attention tells apart from greater ones."""

    device: str = "auto"
    """cpu, cuda, cuda:N, or auto for CUDA where there is one."""
    threads: int = Field(default=1, ge=1, le=1024)
    """CPU threads. A model of the default size gains little from more."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.updates is None) == (self.seconds is None):
            raise ValueError("give a budget in updates or in seconds, not both")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    def spent(self, updates: int, seconds: float) -> float:
        """The share of the budget that this much training has used."""
        return seconds / self.seconds if self.seconds else updates / (self.updates or 1)

    def changed(self, changes: Mapping[str, object], origin: Path | None = None) -> "Settings":
        """These settings under `changes`, where either kind of budget replaces the other."""
        prefix = f"{origin}: " if origin else ""
        for name in changes:
            if name not in Settings.model_fields:
                raise InputError(f"{prefix}{unknown_name('setting', name, Settings.model_fields)}")
        values = self.model_dump()
        if "updates" in changes or "seconds" in changes:
            values |= {"updates": None, "seconds": None}
        try:
            return Settings.model_validate(values | dict(changes))
        except ValidationError as error:
            raise InputError(f"{prefix}{describe(error)}") from None


PRESETS = {"fast": Settings()}


def find_preset(name: str) -> Settings:
    if name not in PRESETS:
        raise unknown_name("preset", name, PRESETS)
    return PRESETS[name]


def read_config(path: Path) -> dict[str, object]:
    """The settings in a TOML file. Keys may be spelt like flags, with hyphens."""
    try:
        table = tomllib.loads("\n".join(read_lines(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    values: dict[str, object] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise InputError(
                f"{path}: settings go at the top level; remove the table {quoted(key)}"
            )
        if name in values:
            raise InputError(f"{path}: {quoted(name)} is set twice; remove one")
        if name not in Settings.model_fields:
            raise InputError(f"{path}: {unknown_name('setting', key, Settings.model_fields)}")
        values[name] = value
    return values


def describe(error: ValidationError) -> str:
    """The first problem that pydantic found, on one line."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    field = ".".join(map(str, problem["loc"]))
    if not field:
        return message
    if problem["type"] == "missing":
        return f"{field} is missing"
    return f"{field}: {message[0].lower()}{message[1:]}, not {repr(problem['input'])[:40]}"
