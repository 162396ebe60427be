"""A model's attention maps for one step, as small pictures with labels."""

import base64
import io
from dataclasses import dataclass

from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import imsave

from iterdec.core.notation import Notation
from iterdec.core.steps import Step, Tokens, Unit, differing, is_last
from iterdec.evaluation.report.marking import clipped, visible
from iterdec.loop.step_model import StepModel
from iterdec.models.interface import AttentionMap
from iterdec.models.search.ensemble import Ensemble
from iterdec.models.search.step_model import NetworkStepModel

MAPS_SHOWN = 6
SIDE = 18
LABEL_CHARACTERS = 10
LONGEST_STEP = 1024
"""Memory grows with the square of a step's length."""

SHADES = LinearSegmentedColormap.from_list("attention", ["#f6f8fa", "#56a0d3", "#08306b"])


@dataclass(frozen=True)
class Heatmap:
    name: str
    axis: str
    """Whether the rows are tokens of the input or of the output."""
    rows: list[str]
    columns: list[str]
    cropped: bool
    png: str
    """A pixel for each weight, in base 64."""


def heatmaps(model: StepModel, step: Step, focus: int, notation: Notation) -> list[Heatmap]:
    """The model's last few maps, cropped to the rows around the output position `focus`."""
    if not step.input or max(len(step.input), len(step.output)) > LONGEST_STEP:
        return []
    model = model.members[0] if isinstance(model, Ensemble) else model
    maps = model.attention_maps(step) if isinstance(model, NetworkStepModel) else []
    written = step.output if is_last(step.output) else (*step.output, "(stop)")
    changed = differing(step.input, step.output)[0].start
    columns = _labels(step.input, notation.source)
    rows = {"input": (columns, changed), "output": (_labels(written, notation.answer), focus)}
    return [_heatmap(one, *rows[one.rows], columns) for one in maps[-MAPS_SHOWN:]]


def _heatmap(found: AttentionMap, rows: list[str], focus: int, columns: list[str]) -> Heatmap:
    top = max(min(focus - SIDE // 3, len(rows) - SIDE), 0)
    weights = found.weights[top : top + SIDE].float().cpu()
    # Of the columns, those that these rows look at most.
    left = int(weights.sum(0).unfold(0, min(SIDE, len(columns)), 1).sum(1).argmax())
    picture = io.BytesIO()
    cells = weights[:, left : left + SIDE].numpy()
    imsave(picture, cells, vmin=0, vmax=1, cmap=SHADES, origin="upper", format="png")
    return Heatmap(
        name=found.name,
        axis=found.rows,
        rows=rows[top : top + SIDE],
        columns=columns[left : left + SIDE],
        cropped=max(len(rows), len(columns)) > SIDE,
        png=base64.b64encode(picture.getvalue()).decode(),
    )


def _labels(tokens: Tokens, unit: Unit) -> list[str]:
    return [clipped(visible([token], unit), LABEL_CHARACTERS) for token in tokens]
