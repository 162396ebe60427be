"""Train yoyodyne and iterdec on 1,000 rows of Turkish inflection, and compare accuracy and time.

    python benchmarks/beside_yoyodyne.py DATA/inflection [--yoyodyne PATH]

Both run one after the other, on one thread. Install yoyodyne in an environment of its own.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

import iterdec

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
PARTS = {"train": "train-medium", "val": "dev", "test": "uncovered-test"}
TARGET = 5


def timed(*command: object) -> float:
    began = time.perf_counter()
    done = subprocess.run([*map(str, command)], env=ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - began


def configuration(files: dict[str, Path], folder: Path, epochs: int) -> dict[str, object]:
    """An LSTM pointer-generator. It validates only every fifth epoch, which spares it time."""

    def encoder(hidden: int) -> dict[str, object]:
        sizes = {"embedding_size": 64, "hidden_size": hidden, "dropout": 0.2}
        return {"class_path": "yoyodyne.models.modules.LSTMEncoder", "init_args": sizes}

    model = {
        "source_encoder": encoder(128),
        "features_encoder": encoder(64),
        "embedding_size": 64,
        "decoder_hidden_size": 128,
        "decoder_dropout": 0.2,
        "label_smoothing": 0.1,
        "optimizer": {"class_path": "torch.optim.Adam", "init_args": {"lr": 0.003}},
    }
    data = {"model_dir": str(folder), "features_col": 3, "batch_size": 32, "max_target_length": 48}
    return {
        "seed_everything": 0,
        "model": {"class_path": "yoyodyne.models.PointerGeneratorLSTMModel", "init_args": model},
        "data": data | {name: str(path) for name, path in files.items()},
        "checkpoint": {"monitor": "val_accuracy", "mode": "max", "dirpath": str(folder / "best")},
        "trainer": {
            "accelerator": "cpu",
            "max_epochs": epochs,
            "check_val_every_n_epoch": min(epochs, 5),
            "gradient_clip_val": 3,
            "enable_progress_bar": False,
            "logger": {"class_path": "lightning.pytorch.loggers.CSVLogger"},
        },
    }


def theirs(program: str, files: dict[str, Path], folder: Path, epochs: int) -> tuple[float, ...]:
    """Its seconds, and its exact match on the dev and the test file."""
    folder.mkdir()
    config = folder / "config.yaml"  # JSON is YAML.
    config.write_text(json.dumps(configuration(files, folder, epochs)))
    seconds = timed(program, "fit", "--config", config)
    [best] = (folder / "best").iterdir()
    timed(program, "test", "--config", config, "--ckpt_path", best)
    logs = (path.read_text().splitlines() for path in folder.rglob("metrics.csv"))
    rows = [row for lines in logs for row in csv.DictReader(lines)]
    names = "val_accuracy", "test_accuracy"
    return seconds, *(max(float(row.get(name) or 0) for row in rows) for name in names)


def main(data: Path, /, yoyodyne: str = "yoyodyne", epochs: int = 50) -> None:
    files = {name: data.absolute() / f"turkish-{part}" for name, part in PARTS.items()}
    with tempfile.TemporaryDirectory() as scratch:
        their_seconds, goal, their_test = theirs(yoyodyne, files, Path(scratch, "theirs"), epochs)
        run = Path(scratch, "ours")
        flags = "--feature-column", 3, "--valid", files["val"], "--test", files["test"]
        command = sys.executable, "-m", "iterdec", "train", files["train"], *flags, "--out", run
        seconds = timed(*command, "--device", "cpu")
        history = [*map(json.loads, (run / "metrics.jsonl").read_text().splitlines())]
        test = iterdec.load(run, device="cpu").evaluate(quiet=True).tests["test"].exact_match
    # Whatever the process spent outside the training loop counts against us.
    outside = seconds - history[-1]["seconds"]
    reached = [one["seconds"] + outside for one in history if one["valid_exact_match"] >= goal]
    best = max(one["valid_exact_match"] for one in history)
    print("| toolkit | dev | test | seconds |\n|---|---|---|---|")
    print(f"| yoyodyne | {100 * goal:.1f} | {100 * their_test:.1f} | {their_seconds:.0f} |")
    print(f"| iterdec | {100 * best:.1f} | {100 * test:.1f} | {seconds:.0f} |\n")
    if not reached:
        sys.exit("iterdec does not reach yoyodyne's dev score")
    ratio = their_seconds / reached[0]
    print(
        f"iterdec reaches yoyodyne's dev score after {reached[0]:.0f} s, {ratio:.1f} times sooner."
    )
    if ratio < TARGET:
        sys.exit(f"that misses the target of {TARGET}")


if __name__ == "__main__":
    tyro.cli(main)
