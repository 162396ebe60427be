"""Weights and an optimiser's state, to and from a run's files."""

import json
from dataclasses import asdict, dataclass, field

import safetensors.torch
from torch import Tensor, nn

from iterdec.runs import files
from iterdec.runs.folder import MANIFEST, CheckpointName, RunFolder
from iterdec.runs.records import Progress

OWNERS = ("model", "optimiser", "live")


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: dict[str, Tensor]
    optimiser: dict[str, Tensor]
    live: dict[str, Tensor] = field(default_factory=dict)
    """Where `weights` are an average, those that training goes on from."""


def write_checkpoint(folder: RunFolder, name: CheckpointName, checkpoint: Checkpoint) -> None:
    parts = checkpoint.weights, checkpoint.optimiser, checkpoint.live
    # One file, so that weights, optimiser and progress can never be of different ages. Copies,
    # since safetensors refuses tensors that share memory, as a GRU's weights may.
    tensors = {
        f"{owner}/{key}": value.detach().to("cpu", copy=True).contiguous()
        for owner, part in zip(OWNERS, parts, strict=True)
        for key, value in part.items()
    }
    note = json.dumps(asdict(checkpoint.progress))
    content = files.tensor_bytes(safetensors.torch.save, tensors, note)
    folder.ledger.write(folder.checkpoint(name).name, content)


def read_checkpoint(
    folder: RunFolder, name: CheckpointName, into: nn.Module | None = None
) -> Checkpoint:
    """Read a checkpoint, and give its weights to the model `into`."""
    path = folder.checkpoint(name)
    tensors, note = files.read_tensors(path, safetensors.torch.load)
    progress = files.parse(path, note, Progress)
    checkpoint = Checkpoint(progress, *(_under(f"{owner}/", tensors) for owner in OWNERS))
    if into is not None:
        try:
            into.load_state_dict(checkpoint.weights)
        except RuntimeError:
            raise files.damaged(path, f"its weights do not fit {MANIFEST}") from None
    return checkpoint


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Copies, since a loaded tensor lies in a buffer that is not aligned as torch's own are.
    return {key[len(prefix) :]: tensors[key].clone() for key in tensors if key.startswith(prefix)}
