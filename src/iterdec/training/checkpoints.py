"""Weights and an optimiser's state, to and from a run's files."""

import json
from dataclasses import asdict, dataclass

import safetensors.torch
from torch import Tensor, nn

from iterdec.runs import files
from iterdec.runs.folder import MANIFEST, CheckpointName, RunFolder
from iterdec.runs.records import Position


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    weights: dict[str, Tensor]
    optimiser: dict[str, Tensor]


def write_checkpoint(folder: RunFolder, name: CheckpointName, checkpoint: Checkpoint) -> None:
    # One file, so that weights, optimiser and position can never be of different ages. Copies,
    # since safetensors refuses tensors that share memory, as a GRU's weights may.
    tensors = {
        f"{owner}/{key}": value.detach().to("cpu", copy=True).contiguous()
        for owner, part in (("model", checkpoint.weights), ("optimiser", checkpoint.optimiser))
        for key, value in part.items()
    }
    note = json.dumps(asdict(checkpoint.position))
    files.write_tensors(folder.checkpoint(name), safetensors.torch.save, tensors, note)


def read_checkpoint(
    folder: RunFolder, name: CheckpointName, into: nn.Module | None = None
) -> Checkpoint:
    """Read a checkpoint, and give its weights to the model `into`."""
    path = folder.checkpoint(name)
    tensors, note = files.read_tensors(path, safetensors.torch.load)
    position = files.parse(path, note, Position)
    checkpoint = Checkpoint(position, _under("model/", tensors), _under("optimiser/", tensors))
    if into is not None:
        try:
            into.load_state_dict(checkpoint.weights)
        except RuntimeError:
            raise files.damaged(path, f"its weights do not fit {MANIFEST}") from None
    return checkpoint


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Copies, since a loaded tensor lies in a buffer that is not aligned as torch's own are.
    return {key[len(prefix) :]: tensors[key].clone() for key in tensors if key.startswith(prefix)}
