"""Weights and an optimiser's state, to and from a run's files."""

import json
from dataclasses import asdict, dataclass, field

import safetensors.torch
import torch
from rich.console import Console
from torch import Tensor, nn

from iterdec.models.build import build_model
from iterdec.models.families import vocabulary_type
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.user_code import UserCode
from iterdec.runs import files
from iterdec.runs.folder import MANIFEST, CheckpointName, RunFolder
from iterdec.runs.records import Position

OWNERS = ("model", "optimiser", "live")


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    weights: dict[str, Tensor]
    optimiser: dict[str, Tensor]
    live: dict[str, Tensor] = field(default_factory=dict)
    """Where `weights` are an average, those that training goes on from."""


def write_checkpoint(folder: RunFolder, name: CheckpointName, checkpoint: Checkpoint) -> None:
    parts = checkpoint.weights, checkpoint.optimiser, checkpoint.live
    # One file, so that weights, optimiser and position can never be of different ages. Copies,
    # since safetensors refuses tensors that share memory, as a GRU's weights may.
    tensors = {
        f"{owner}/{key}": value.detach().to("cpu", copy=True).contiguous()
        for owner, part in zip(OWNERS, parts, strict=True)
        for key, value in part.items()
    }
    note = json.dumps(asdict(checkpoint.position))
    content = files.tensor_bytes(safetensors.torch.save, tensors, note)
    folder.ledger.write(folder.checkpoint(name).name, content)


def read_checkpoint(
    folder: RunFolder, name: CheckpointName, into: nn.Module | None = None
) -> Checkpoint:
    """Read a checkpoint, and give its weights to the model `into`."""
    path = folder.checkpoint(name)
    tensors, note = files.read_tensors(path, safetensors.torch.load)
    position = files.parse(path, note, Position)
    checkpoint = Checkpoint(position, *(_under(f"{owner}/", tensors) for owner in OWNERS))
    if into is not None:
        try:
            into.load_state_dict(checkpoint.weights)
        except RuntimeError:
            raise files.damaged(path, f"its weights do not fit {MANIFEST}") from None
    return checkpoint


def load_network(
    folder: RunFolder, name: CheckpointName, code: UserCode, device: torch.device, threads: int
) -> tuple[NetworkStepModel, Position]:
    """A run's own model, ready to answer."""
    manifest = folder.read_manifest()
    vocabulary = folder.read_vocabulary(manifest, vocabulary_type(manifest.settings))
    network = build_model(manifest.settings, len(vocabulary), code)
    position = read_checkpoint(folder, name, into=network).position
    return NetworkStepModel(network.to(device).eval(), vocabulary, threads), position


def load_members(
    folder: RunFolder, name: CheckpointName, code: UserCode, device: torch.device, threads: int
) -> list[NetworkStepModel]:
    """The further models of an ensemble. An unfinished run may lack some."""
    parts = (one for one in folder.members(folder.read_manifest()) if one.has_checkpoint(name))
    return [load_network(one, name, code, device, threads)[0] for one in parts]


def rewind(folder: RunFolder, log: Console) -> None:
    """Undo the fall of the learning rate, so that a longer budget gives what it would at once."""
    if not read_checkpoint(folder, "last").position.decaying:
        return
    if not folder.has_checkpoint("plateau"):
        log.print("the run has no plateau checkpoint, so it goes on from its last")
        return
    plateau = read_checkpoint(folder, "plateau")
    write_checkpoint(folder, "last", plateau)
    log.print(f"going back to update {plateau.position.updates:,}, before the rate fell")


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Copies, since a loaded tensor lies in a buffer that is not aligned as torch's own are.
    return {key[len(prefix) :]: tensors[key].clone() for key in tensors if key.startswith(prefix)}
