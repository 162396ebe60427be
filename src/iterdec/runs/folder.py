"""The files of a run folder, and reading and writing each."""

import gzip
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import filelock
import numpy as np
import safetensors.numpy

from iterdec.core.alphabet import Alphabet, alphabet_of
from iterdec.core.errors import InputError
from iterdec.core.steps import Example
from iterdec.core.version import __version__
from iterdec.core.vocabulary import Vocabulary
from iterdec.loop.calibration import Calibration
from iterdec.loop.known import Table
from iterdec.runs import files
from iterdec.runs.ledger import Ledger, in_the_way
from iterdec.runs.records import FORMAT, KeptExamples, Manifest, Metrics, SavedChoices

CheckpointName = Literal["best", "last", "plateau"]

MANIFEST, VOCABULARY, METRICS = "run.json", "vocabulary.json", "metrics.jsonl"
SOURCES, TESTS, LOCK = "sources.safetensors", "tests.json", ".lock"
TRACES, WORK, CHOICES = "traces.json.gz", ".choosing", "choices.json"
EXAMPLES, CALIBRATION, SUCCESSOR = "examples.json.gz", "trust.json", ".successor"
KNOWN = "known.json.gz"
CONTENTS = (
    *(f"{name}.safetensors" for name in get_args(CheckpointName)),
    METRICS,
    SOURCES,
    TESTS,
    TRACES,
    EXAMPLES,
    KNOWN,
    CALIBRATION,
    VOCABULARY,
    MANIFEST,
)


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.path, self._implied)

    @property
    def work(self) -> "RunFolder":
        """Holds the work of choosing what to train, until that is chosen."""
        return RunFolder(self.path / WORK)

    @property
    def successor(self) -> "RunFolder":
        """Where a run that is to replace this one trains, until it has a checkpoint."""
        return RunFolder(self.path / SUCCESSOR)

    @property
    def in_training(self) -> "RunFolder":
        is_begun = self.successor.ledger.exists() and SUCCESSOR in self.ledger.names()
        return self.successor if is_begun else self

    def members(self, manifest: Manifest) -> list["RunFolder"]:
        """Those of an ensemble's models after the first, which is this folder's own."""
        numbers = range(2, manifest.settings.ensemble + 1)
        return [RunFolder(self.path / str(manifest.parts) / str(number)) for number in numbers]

    def folds(self, manifest: Manifest) -> list["RunFolder"]:
        """For a run that trains on every row, the models that leave some out to be scored on."""
        if not manifest.needs_folds:
            return []
        numbered = [f"fold-{number + 1}" for number in range(manifest.folds)]
        names = ["trial"] if manifest.folds == 1 else numbered
        return [RunFolder(self.path / str(manifest.parts) / name) for name in names]

    def trial(self, manifest: Manifest) -> "RunFolder":
        """Where such a model is tried while the run is choosing."""
        return RunFolder(self.work.path / manifest.recipe)

    def make_trial(self, manifest: Manifest) -> "RunFolder":
        self.make(self.work)
        self.work.make(trial := self.trial(manifest))
        return trial

    def parts(self, manifest: Manifest) -> list["RunFolder"]:
        """All of its further models. Each is a run of its own."""
        return self.members(manifest) + self.folds(manifest)

    def is_finished(self, manifest: Manifest) -> bool:
        parts = self.parts(manifest)
        return manifest.finished and all(
            p.holds_run() and p.read_manifest().finished for p in parts
        )

    def is_calibrated(self) -> bool:
        return (self.path / CALIBRATION).exists()

    def holds_run(self) -> bool:
        return (self.path / MANIFEST).exists()

    def awaits_successor(self) -> bool:
        """Whether a replacement was cut short. Taking the lock finishes it."""
        return self.successor.holds_run() and not self.holds_run()

    def check_free(self, overwrite: bool) -> None:
        """Refuse to begin a run over another one or beside other files, unless asked to."""
        holds_run = self.holds_run() or self.awaits_successor()
        if holds_run and not overwrite:
            raise InputError(
                f"{self.path}: already holds a run; pass --resume or --overwrite, "
                "or choose another --out"
            )
        if others := self.ledger.others(CONTENTS):
            raise in_the_way(self.path, others[0])
        names = [file.name for file in self.path.iterdir()] if self.path.is_dir() else []
        if not overwrite and self.ledger.others(name for name in names if name != LOCK):
            raise InputError(
                f"{self.path}: holds other files; choose an empty --out, "
                "or pass --overwrite to put a run beside them"
            )

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Make the folder, and keep other processes from training in it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(path := self.path / LOCK) and path.lstat().st_size:
                raise in_the_way(self.path, LOCK)  # Taking the lock may empty the file.
            lock = filelock.FileLock(path, timeout=wait)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path}: another process is training here; stop it") from None
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot write a run here ({error.strerror}); choose another --out"
            ) from None
        try:
            self._settle()
            yield
        finally:
            with suppress(OSError):  # The next to take the lock will try again.
                self._settle()
            lock.release()

    def make(self, inner: "RunFolder") -> None:
        """Make a folder inside this one, or take over the one that was made before."""
        self.ledger.claim(inner.path.relative_to(self.path).as_posix())
        inner.path.mkdir(parents=True, exist_ok=True)
        inner.ledger.claim(LOCK)

    def discard(self, inner: "RunFolder") -> None:
        """Remove what iterdec wrote in a folder that it made, and the folder if that was all."""
        name = inner.path.relative_to(self.path).as_posix()
        if name not in self.ledger.names():
            return
        if not any(path.is_symlink() for path in {inner.path, inner.path.parent} - {self.path}):
            for own in sorted(inner.ledger.names(), key=lambda one: one != MANIFEST):
                if (inner.path / own).is_dir():
                    inner.discard(RunFolder(inner.path / own))
                inner.ledger.remove(own)
            inner.ledger.discard()
        self.ledger.remove(name)

    def take_progress(self, other: "RunFolder") -> None:
        """Copy the checkpoints of the same training. The one that it goes on from comes last."""
        for name in METRICS, "best.safetensors", "plateau.safetensors", "last.safetensors":
            if (other.path / name).exists():
                self.ledger.write(name, files.read_bytes(other.path / name))

    def take_successor(self) -> None:
        """Replace the run's own files, and no others. If cut short, it can be done again."""
        successor = self.successor
        new = [name for name in successor.ledger.names() if (successor.path / name).is_file()]
        if others := self.ledger.others(new := [name for name in new if name != LOCK]):
            raise in_the_way(self.path, others[0])
        for name in [MANIFEST, *self.ledger.names()]:
            if name != LOCK and not (self.path / name).is_dir():
                self.ledger.remove(name)
        for name in sorted(new, key=lambda one: one == MANIFEST):
            self.ledger.write(name, (successor.path / name).read_bytes())
        self.discard(successor)

    def _settle(self) -> None:
        """Finish a replacement that was cut short, or drop one that never got so far."""
        if self.awaits_successor():
            self.take_successor()
        self.discard(self.successor)
        with suppress(InputError):  # Only a manifest can tell which parts are another run's.
            own = [self.work, *self.parts(self.read_manifest())]
            for name in self.ledger.names():
                if (inner := RunFolder(self.path / name)) not in own and inner.path.is_dir():
                    self.discard(inner)

    def _implied(self) -> list[str]:
        """What a run wrote that has no ledger, as in formats 1 and 2."""
        try:
            manifest = self.read_manifest()
        except InputError:
            return [*CONTENTS, SUCCESSOR] if self.awaits_successor() else []
        has = {
            TESTS: manifest.keeps_tests,
            TRACES: manifest.discovered is not None,
            EXAMPLES: manifest.task_kind == "file",
            KNOWN: False,
        }
        inner = self.parts(manifest) + [self.successor] * self.successor.holds_run()
        names = [*CONTENTS, LOCK, *(one.path.relative_to(self.path).as_posix() for one in inner)]
        return [name for name in names if has.get(name, True) and (self.path / name).exists()]

    def write_manifest(self, manifest: Manifest) -> None:
        self._write_json(MANIFEST, Manifest, manifest, indent=2)

    def read_manifest(self) -> Manifest:
        if self.awaits_successor():
            raise InputError(f"{self.path}: was being replaced; finish that with train --resume")
        if not self.holds_run():
            problem = f"holds no {MANIFEST}" if self.path.is_dir() else "no such folder"
            raise InputError(f"{self.path}: {problem}; name a folder made by `iterdec train --out`")
        path = self.path / MANIFEST
        content = files.read_bytes(path)
        if (found := files.parse(path, content, _Header).format) not in range(1, FORMAT + 1):
            raise InputError(
                f"{path}: has format {found}, but iterdec {__version__} reads formats up to "
                f"{FORMAT}; upgrade iterdec"
            )
        manifest = replace(files.parse(path, content, Manifest), format=FORMAT)
        if found < 3 and manifest.settings.feature_column:
            return replace(manifest, settings=manifest.settings.changed({"nested_tags": False}))
        return manifest

    def write_vocabulary(self, vocabulary: Vocabulary) -> None:
        content = json.dumps(vocabulary.words, ensure_ascii=False, indent=0) + "\n"
        self.ledger.write(VOCABULARY, content.encode())

    def read_vocabulary(
        self, manifest: Manifest, kind: type[Vocabulary] = Vocabulary
    ) -> Vocabulary:
        path = self.path / VOCABULARY
        vocabulary = kind(files.read_json(path, list[str]))
        if vocabulary_digest(vocabulary) != manifest.data.vocabulary_sha256:
            raise files.damaged(path, "not the vocabulary that it was trained with")
        return vocabulary

    def write_metrics(self, history: Sequence[Metrics]) -> None:
        content = "".join(json.dumps(asdict(metrics)) + "\n" for metrics in history)
        self.ledger.write(METRICS, content.encode())

    def read_metrics(self) -> list[Metrics]:
        path = self.path / METRICS
        lines = files.read_bytes(path).splitlines()
        return [files.parse(path, line, Metrics) for line in lines if line.strip()]

    def write_fingerprints(self, fingerprints: Sequence[int]) -> None:
        tensors = {"fingerprints": np.array(fingerprints, np.int64)}
        self.ledger.write(SOURCES, files.tensor_bytes(safetensors.numpy.save, tensors))

    def read_fingerprints(self) -> list[int]:
        tensors, _ = files.read_tensors(self.path / SOURCES, safetensors.numpy.load)
        if "fingerprints" not in tensors:
            raise files.damaged(self.path / SOURCES, "it holds no fingerprints")
        return tensors["fingerprints"].tolist()

    def write_tests(self, tests: dict[str, list[Example]]) -> None:
        unsaved = {"__all__": {"__all__": {"line"}}}  # The file may change, and the run stays.
        self._write_json(TESTS, dict[str, list[Example]], tests, exclude=unsaved)

    def read_tests(self) -> dict[str, list[Example]]:
        tests = files.read_json(path := self.path / TESTS, dict[str, list[Example]])
        if not tests or not all(tests.values()):
            raise files.damaged(path, "a test set is missing")
        return tests

    def write_traces(self, examples: list[Example]) -> None:
        self._write_json(TRACES, list[Example], examples, exclude_defaults=True)

    def read_traces(self) -> list[Example]:
        return files.read_json(self.path / TRACES, list[Example])

    def write_examples(self, examples: KeptExamples) -> None:
        unsaved = {part: {"__all__": {"line"}} for part in ("train", "valid")}
        self._write_json(EXAMPLES, KeptExamples, examples, exclude=unsaved, exclude_defaults=True)

    def read_alphabet(self, manifest: Manifest) -> Alphabet | None:
        """Format 2 did not keep it, so there it is found from the kept examples."""
        if manifest.alphabet or manifest.task_kind != "file":
            return manifest.alphabet
        return alphabet_of(lambda: getattr(self.read_examples(), "train", []), manifest.settings)

    def read_examples(self) -> KeptExamples | None:
        """None if the user has deleted them, or the run was begun in format 1."""
        path = self.path / EXAMPLES
        return files.read_json(path, KeptExamples) if path.exists() else None

    def write_known(self, table: Table) -> None:
        self._write_json(KNOWN, Table, table)

    def read_known(self) -> Table | None:
        """None if the user has deleted it, or the run is not of a file, or of format 1 or 2."""
        path = self.path / KNOWN
        return files.read_json(path, Table) if path.exists() else None

    def write_calibration(self, calibration: Calibration) -> None:
        self._write_json(CALIBRATION, Calibration, calibration)

    def read_calibration(self) -> Calibration | None:
        path = self.path / CALIBRATION
        if not path.exists():
            return None
        content = files.read_bytes(path).replace(b'"calibration"', b'"scaling"', 1)  # Format 2's.
        return files.parse(path, content, Calibration)

    def write_choices(self, choices: SavedChoices) -> None:
        self.make(self.work)
        self.work._write_json(CHOICES, SavedChoices, choices)

    def forget_choices(self) -> None:
        self.work.ledger.remove(CHOICES)

    def read_choices(self) -> SavedChoices | None:
        """None unless training was stopped while it was choosing."""
        path = self.work.path / CHOICES
        is_ours = CHOICES in self.work.ledger.names() and path.exists()
        return files.read_json(path, SavedChoices) if is_ours else None

    def checkpoint(self, name: CheckpointName) -> Path:
        return self.path / f"{name}.safetensors"

    def has_checkpoint(self, name: CheckpointName) -> bool:
        return self.checkpoint(name).exists()

    def _write_json(self, name: str, kind: type, value: object, **options: Any) -> None:
        content = files.adapter(kind).dump_json(value, **options) + b"\n"
        is_packed = name.endswith(".gz")
        self.ledger.write(name, gzip.compress(content, 3, mtime=0) if is_packed else content)


def vocabulary_digest(vocabulary: Vocabulary) -> str:
    return hashlib.sha256(json.dumps(vocabulary.words).encode()).hexdigest()
