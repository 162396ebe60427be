"""Metrics for TensorBoard, which is an optional extra."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from iterdec.core.errors import InputError
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Metrics


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise InputError("--tensorboard needs its package; run `pip install tensorboard`")


def write_events(folder: RunFolder, metrics: Metrics) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with TemporaryDirectory() as scratch:  # It names its own file, which the ledger must know.
        # `purge_step` hides what a resumed run has gone back on.
        with SummaryWriter(scratch, purge_step=metrics.update) as writer:
            writer.add_scalar("loss/train", metrics.train_loss, metrics.update)
            writer.add_scalar("loss/validation", metrics.valid_loss, metrics.update)
            writer.add_scalar("exact_match/validation", metrics.valid_exact_match, metrics.update)
        for path in Path(scratch).iterdir():
            folder.ledger.write(f"tensorboard/{path.name}", path.read_bytes())
