"""What a step kept, copied and wrote anew, judged from its text, and how much of it to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from iterdec.core.steps import END, SEP, SEP2, TAB, Tokens, Unit, differing, is_tag, without_end

Role = Literal["kept", "copied", "new", "dropped", "gap"]

TOKENS_SHOWN = 120
TOKEN_CHARACTERS = 24


@dataclass(frozen=True)
class Piece:
    """Neighbouring tokens with the same marks."""

    text: str
    role: Role
    differs: bool = False
    """Whether this is where the model's output and the gold one part."""


def roles(before: Tokens, after: Tokens, rewrites: bool) -> tuple[list[Role], list[Role]]:
    """The role of each token of a step's input and of its output.

    Only an output that replaces its input can keep or drop anything.
    """
    text = without_end(after)
    read, written = differing(before, text) if rewrites else (range(len(before)), range(len(text)))
    offered, used = set(before), {text[at] for at in written}
    inputs: list[Role] = ["kept"] * len(before)
    for at in read:
        inputs[at] = "copied" if before[at] in used else "dropped" if rewrites else "kept"
    outputs: list[Role] = ["new" if token == END else "kept" for token in after]
    for at in written:
        outputs[at] = "copied" if text[at] in offered else "new"
    return inputs, outputs


def pieces(
    tokens: Tokens, unit: Unit, marks: Sequence[Role] = (), differs: range | None = None
) -> list[Piece]:
    """Tokens with their marks. Of many, the ends and the place of most interest are shown."""
    marks = marks or ["kept"] * len(tokens)
    changed = next((at for at, role in enumerate(marks) if role != "kept"), 0)
    focus = changed if differs is None else differs.start
    found, done = [], 0
    for part in excerpt(len(tokens), focus, TOKENS_SHOWN):
        if part.start > done:
            found.append(Piece(f"{part.start - done:,} more", "gap"))
        for (role, wrong), places in groupby(part, lambda at: (marks[at], at in (differs or ()))):
            found.append(Piece(visible([tokens[at] for at in places], unit), role, wrong))
        done = part.stop
    return found


def excerpt(count: int, focus: int, most: int) -> list[range]:
    """At most `most` of `count` places: the first few, those around `focus`, and the last few."""
    if count <= most:
        return [range(count)]
    edge = most // 6
    middle = most - 2 * edge
    start = min(max(focus - middle // 2, edge), count - edge - middle)
    return [range(edge), range(start, start + middle), range(count - edge, count)]


def visible(tokens: Sequence[str], unit: Unit) -> str:
    """Tokens as text in which spaces can be counted, and no one token fills the page."""
    tokens = [f" ⟨{one.lstrip()}⟩" if is_tag(one) else one.replace(TAB, "⇥") for one in tokens]
    if unit == "words":
        return " ".join(clipped(token.lstrip(" "), TOKEN_CHARACTERS) for token in tokens)
    markers = {" ": "␣", **{marker: f" {marker} " for marker in (END, SEP, SEP2)}}
    shown = (markers.get(token, clipped(token, TOKEN_CHARACTERS)) for token in tokens)
    return "".join(shown).strip(" ")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def bare(name: str) -> str:
    """A file's name without the folders of the machine that made the report."""
    return Path(name).name if Path(name).is_absolute() else name
