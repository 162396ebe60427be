"""The plain command on public files of real size, given only their columns.

    iterdec reproduce benchmarks/experiments/real_files.py:experiment --out OUT --data DATA

DATA holds large/ and paradigms/. Training does not see the dev or the test file. CMUdict and
Hindi are in benchmarks/beside_others.py.
"""

from collections.abc import Iterator
from dataclasses import replace

from public_files import copied

from iterdec.core.settings import Overrides
from iterdec.experiments.cells import MadeFile
from iterdec.experiments.experiment import Entry, Experiment, of_training, on_test
from iterdec.experiments.records import Record

LARGE = {
    "g2p-bul": ("pronunciation", "Bulgarian", 81.7),
    "g2p-dut": ("pronunciation", "Dutch", 85.3),
    "g2p-fre": ("pronunciation", "French", 91.5),
    "g2p-hun": ("pronunciation", "Hungarian", 98.2),
    "g2p-kor": ("pronunciation", "Korean", 83.7),
    "segments-mongolian": ("segments", "Mongolian", None),
    "spelling-german": ("old spelling", "German", None),
    "spelling-icelandic": ("old spelling", "Icelandic", None),
}
PARADIGMS = {"deu": "German", "tur": "Turkish"}


def on_any_answer(record: Record) -> float:
    outcome = record.tests["test"]
    correct, sources = outcome.any_answer or (outcome.correct, outcome.examples)
    return 100 * correct / sources


def _row(
    label: tuple[str, str],
    train: MadeFile,
    test: MadeFile,
    columns: Overrides,
    published: float | None = None,
) -> Iterator[Entry]:
    # In running text, a source's other answers are right only in other places.
    read = on_test("test") if label[0] == "old spelling" else on_any_answer
    entry = Entry(label, "plain command", train, columns, read, test_file=test)
    yield replace(entry, published=published)
    yield entry.beside("rows", lambda record: record.counts.examples)
    yield entry.beside("training, s", of_training("wall_seconds"))
    yield entry.beside("the winner's, s", of_training("seconds"))
    yield entry.beside("peak MB", of_training("peak_mb"))


def _entries() -> Iterator[Entry]:
    for name, (kind, language, published) in LARGE.items():
        train, test = (copied(f"large/{name}/{part}.tsv", f"{name}-") for part in ("train", "test"))
        yield from _row((kind, language), train, test, {}, published)
    for name, language in PARADIGMS.items():
        train, test = (copied(f"paradigms/{name}.{part}") for part in ("trn", "tst"))
        columns = {"feature_column": "2", "target_column": "3"}
        yield from _row(("inflection", language), train, test, columns)


experiment = Experiment(
    "real-files",
    "The plain command on files of real size: exact match, in %",
    ("task", "file"),
    list(_entries()),
    notes=[
        "Where a source has several listed answers, any is right. Old spellings are running "
        "text, and are scored by row. Known rows are looked up, as `predict` does."
    ],
    published_by="the ensemble that was the baseline of the shared task of 2021",
    seeds=(0,),
)
