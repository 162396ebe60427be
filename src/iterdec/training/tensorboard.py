"""Metrics for TensorBoard, which is an optional extra."""

from importlib.util import find_spec
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.runs.records import Metrics


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise InputError("--tensorboard needs its package; run `pip install tensorboard`")


def write_events(folder: Path, metrics: Metrics) -> None:
    from torch.utils.tensorboard import SummaryWriter

    # `purge_step` hides what a resumed run has gone back on.
    with SummaryWriter(str(folder), purge_step=metrics.update) as writer:
        writer.add_scalar("loss/train", metrics.train_loss, metrics.update)
        writer.add_scalar("loss/validation", metrics.valid_loss, metrics.update)
        writer.add_scalar("exact_match/validation", metrics.valid_exact_match, metrics.update)
