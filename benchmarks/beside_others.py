"""Train Phonetisaurus, yoyodyne and iterdec on one large file, and compare accuracy and time.

    python benchmarks/beside_others.py DATA/large/cmudict --phonetisaurus PATH --yoyodyne PATH

They run one after the other, on one thread. Install each in an environment of its own. The figures
go to results/beside-others/, from which `make results` makes the tables and the plot.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import tyro

from iterdec.models.devices import describe_hardware, find_device

ONE_THREAD = os.environ | dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)
ITERDEC = sys.executable, "-m", "iterdec"
OUT = Path(__file__).parents[1] / "results" / "beside-others"
REPEATS = 3

Answerer = Callable[[list[str]], list[str]]


class Done(NamedTuple):
    cpu_seconds: float
    peak_mb: float
    lines: list[str]


@dataclass(frozen=True)
class Row:
    tool: str
    budget: str
    cpu_seconds: float
    peak_mb: float
    model_mb: float
    dev: float
    test: float
    answering_seconds: float
    """For all the test sources, less the time for one."""


def run(*command: object, lines: Sequence[str] = ()) -> Done:
    with tempfile.TemporaryDirectory() as folder:
        given, out, err = (Path(folder, name) for name in ("in", "out", "err"))
        given.write_text("".join(f"{line}\n" for line in lines))
        with given.open() as stdin, out.open("w") as stdout, err.open("w") as stderr:
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen([*map(str, command)], env=ONE_THREAD, **streams)
            _, process.returncode, used = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(err.read_text()[-2000:])
        seconds = used.ru_utime + used.ru_stime
        return Done(seconds, used.ru_maxrss / 1024, out.read_text().splitlines())


class Comparison:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch = data, scratch
        self.train, dev, test = (
            [line.split("\t") for line in (data / f"{part}.tsv").read_text().splitlines()]
            for part in ("train", "dev", "test")
        )
        self.gap = " " if any(" " in answer for _, answer in self.train) else ""
        self.dev, self.test = defaultdict(set), defaultdict(set)
        for answers, rows in (self.dev, dev), (self.test, test):
            for source, answer in rows:
                answers[source].add(answer)

    def judged(self, names: tuple[str, str], done: Done, model: Path, answer: Answerer) -> Row:
        """Any of a source's listed answers is right."""

        def seconds(sources: list[str]) -> float:
            began = time.perf_counter()
            found.update(zip(sources, answer(sources), strict=True))
            return time.perf_counter() - began

        found, sources = {}, [*self.test]
        seconds([*self.dev])
        repeats = range(1 if names[0] == "yoyodyne" else REPEATS)
        one, every = (min(seconds(own) for _ in repeats) for own in (sources[:1], sources))
        dev, test = (
            100 * sum(found[source] in answers for source, answers in part.items()) / len(part)
            for part in (self.dev, self.test)
        )
        size = model.stat().st_size / 1e6
        return Row(*names, done.cpu_seconds, done.peak_mb, size, dev, test, every - one)

    def phonetisaurus(self, program: str) -> Row:
        lexicon, model = self.scratch / "lexicon.dict", self.scratch / "model.fst"
        spaced = (f"{one} {other if self.gap else ' '.join(other)}\n" for one, other in self.train)
        lexicon.write_text("".join(spaced))
        flags = "--casing", "ignore", "--model", model

        def answer(sources: list[str]) -> list[str]:
            lines = run(program, "predict", *flags, lines=sources).lines
            found = {source: self.gap.join(rest) for source, *rest in map(str.split, lines)}
            return [found.get(source, "") for source in sources]

        done = run(program, "train", *flags, lexicon)
        return self.judged(("Phonetisaurus", "defaults"), done, model, answer)

    def yoyodyne(self, program: str, minutes: int) -> Row:
        """An LSTM with attention, small enough to pass over the file a few times."""
        folder = self.scratch / "yoyodyne"
        asked, found, config = (folder / name for name in ("asked.tsv", "found.txt", "config.yaml"))
        sizes = {"embedding_size": 64, "hidden_size": 128, "dropout": 0.1}
        encoder = {"class_path": "yoyodyne.models.modules.LSTMEncoder", "init_args": sizes}
        model = {
            "source_encoder": encoder,
            "embedding_size": 64,
            "decoder_hidden_size": 128,
            "decoder_dropout": 0.1,
            "label_smoothing": 0.1,
            "optimizer": {"class_path": "torch.optim.Adam", "init_args": {"lr": 0.003}},
        }
        data = {"model_dir": folder, "target_sep": self.gap, "max_target_length": 48}
        data |= {"train": self.data / "train.tsv", "val": self.data / "dev.tsv"}
        settings = {
            "seed_everything": 0,
            "model": {"class_path": "yoyodyne.models.SoftAttentionLSTMModel", "init_args": model},
            "data": data | {"batch_size": 128},
            "checkpoint": {"monitor": "val_accuracy", "mode": "max", "dirpath": folder / "best"},
            "prediction": {"path": found},
            "trainer": {
                "accelerator": "cpu",
                "max_time": {"minutes": minutes},
                "gradient_clip_val": 3,
                "enable_progress_bar": False,
                "logger": {"class_path": "lightning.pytorch.loggers.CSVLogger"},
            },
        }
        folder.mkdir()
        config.write_text(json.dumps(settings, default=str))  # JSON is YAML.

        def answer(sources: list[str]) -> list[str]:
            asked.write_text("".join(f"{source}\t{self.train[0][1]}\n" for source in sources))
            flags = "--config", config, "--ckpt_path", best, "--data.predict", asked
            run(program, "predict", *flags)
            return found.read_text().splitlines()

        done = run(program, "fit", "--config", config)
        [best] = (folder / "best").iterdir()
        return self.judged(("yoyodyne", f"{minutes} minutes"), done, best, answer)

    def iterdec(self, seconds: int | None) -> Iterator[Row]:
        """The plain command also as an ONNX file."""
        folder, file = self.scratch / f"iterdec-{seconds}", self.scratch / "model.onnx"
        flags = ["--seconds", str(seconds)] if seconds else []
        done = run(*ITERDEC, "train", self.data / "train.tsv", "--out", folder, *flags)
        budget = " ".join(flags) or "plain command"

        def answerer(model: Path) -> Answerer:
            return lambda sources: run(*ITERDEC, "predict", model, lines=sources).lines

        yield self.judged(("iterdec", budget), done, folder / "best.safetensors", answerer(folder))
        if not seconds:
            run(*ITERDEC, "onnx", folder, "--out", file)
            yield self.judged(("iterdec", "its ONNX file"), done, file, answerer(file))


def main(
    data: Path,
    /,
    phonetisaurus: str = "phonetisaurus",
    yoyodyne: str = "yoyodyne",
    minutes: int = 10,
    out: Path = OUT,
) -> None:
    """Measure, and write each row as soon as it is known.

    Args:
        data: A folder with train.tsv, dev.tsv and test.tsv.
        phonetisaurus: Its program.
        yoyodyne: Its program.
        minutes: For how long yoyodyne trains.
        out: The folder for the figures.
    """
    hardware, rows = describe_hardware(find_device("cpu"), 1), []
    out.mkdir(parents=True, exist_ok=True)

    def keep(*more: Row) -> None:
        print(*more, sep="\n", flush=True)
        rows.extend(map(asdict, more))
        record = {"hardware": hardware, "rows": rows}
        (out / f"{data.name}.json").write_text(json.dumps(record, indent=1) + "\n")

    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(data.absolute(), Path(scratch))
        keep(theirs := comparison.phonetisaurus(phonetisaurus))
        keep(*comparison.iterdec(round(2 * theirs.cpu_seconds)))
        keep(*comparison.iterdec(None))
        keep(comparison.yoyodyne(yoyodyne, minutes))


if __name__ == "__main__":
    tyro.cli(main)
