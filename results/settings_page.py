"""Write docs/settings.md from the settings' own descriptions and defaults: `make results`."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Literal, get_args, get_origin

from iterdec.core.settings import Settings
from iterdec.loop.options import Options
from iterdec.models.families import FAMILIES, readers_of
from iterdec.training.presets import PRESETS

PAGE = Path("docs/settings.md")
INTRODUCTION = """# Settings

<!-- Written by results/settings_page.py. Change the code, and run `make results`. -->

Each setting is a flag of `train`, a keyword of `iterdec.train` such as `learning_rate=2e-3`,
and a key of the TOML file given to `--config`, as in `learning-rate = 2e-3`. Flags override that
file, which overrides the [preset](#presets), which overrides the defaults.
`--no-NAME` turns a switch off.

Defaults are in parentheses. A task may have its own, and for your pairs some are
[chosen from the data](pairs.md#how-it-chooses). A run's `run.json` records each value that
was used and, under `origins`, where it came from."""
HEADINGS = {  # By the first setting under each.
    "scheme": "The run",
    "examples": "Examples",
    "tokens": "Reading a file",
    "batch_tokens": "Learning",
    "width": "The model",
    "tensorboard": "The machine",
}
FOR_FAMILIES = re.compile(r"^For (?:all but )?\w+(?: and \w+)?: ")
"""How a description may start. The families' own lists are used in its place."""
DECODING = """
## Decoding

These are flags of `predict`, `eval`, `trace` and `report`. They are also keywords of a `Run`'s
methods, as in `max_steps=100`.
"""


def spelled(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "none" if value is None else "on" if value is True else str(value)


def item(name: str, default: object, description: str, others: Sequence[str] = ()) -> str:
    """`others` are the defaults of the families that have their own."""
    flag = name.replace("_", "-")
    usual = [] if default is False or default in (None, "") else [spelled(default)]
    defaults = "; ".join([*usual, *others])
    return f"- `--{flag}`{f' ({defaults})' if defaults else ''}: {description}"


def listing(words: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def setting(name: str) -> str:
    field, readers = Settings.model_fields[name], readers_of(name)
    text = FOR_FAMILIES.sub("", field.description)
    if len(readers) < len(FAMILIES):
        text = f"For {listing(readers, 'and')}: {text[0].lower()}{text[1:]}"
    if get_origin(field.annotation) is Literal:
        text += f" Takes {listing([f'`{one}`' for one in get_args(field.annotation)], 'or')}."
    others = [
        f"{spelled(family.defaults[name])} for {model}"
        for model, family in FAMILIES.items()
        if name in family.defaults
    ]
    return item(name, field.default, text, others)


def decoding() -> Iterator[str]:
    """A dataclass does not keep its fields' docstrings, so they are read from its source."""
    source = inspect.getsource(inspect.getmodule(Options))
    described = dict(re.findall(r'^    (\w+): .*\n    """(.*)"""$', source, re.MULTILINE))
    for field in fields(Options):
        yield item(field.name, field.default, described[field.name])


def lines() -> Iterator[str]:
    yield INTRODUCTION
    for name in Settings.model_fields:
        if name in HEADINGS:
            yield f"\n## {HEADINGS[name]}\n"
        yield setting(name)
    yield "\n## Presets\n\n`--preset fast` is the default, and changes nothing above."
    for name, preset in PRESETS.items():
        if preset:
            values = (
                f"`{key.replace('_', '-')}` {spelled(value)}" for key, value in preset.items()
            )
            yield f"`--preset {name}` sets {', '.join(values)}."
    yield "The paper's own tasks get the paper's numbers of updates."
    yield DECODING
    yield from decoding()


def page() -> str:
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
