"""A run's saved networks, ready to answer."""

import torch

from iterdec.models.build import build_model
from iterdec.models.families import family_of
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import CheckpointName, RunFolder
from iterdec.runs.records import Progress
from iterdec.training.checkpoints import read_checkpoint


def load_networks(
    folder: RunFolder, name: CheckpointName, code: UserCode, device: torch.device, threads: int
) -> tuple[list[NetworkStepModel], Progress]:
    """Its own and then an ensemble's others, as far as they are begun, and how far its own came."""
    manifest, models, progress = folder.read_manifest(), [], []
    vocabulary = folder.read_vocabulary(manifest, family_of(manifest.settings).vocabulary)
    alphabet = folder.read_alphabet(manifest)
    for one in folder, *(one for one in folder.members(manifest) if one.has_checkpoint(name)):
        network = build_model(manifest.settings, len(vocabulary), code)
        progress.append(read_checkpoint(one, name, into=network).progress)
        network = network.to(device).eval()
        models.append(NetworkStepModel(network, vocabulary, threads, alphabet=alphabet))
    return models, progress[0]
