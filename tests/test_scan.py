from collections import Counter
from pathlib import Path

import pytest

from iterdec.data.downloads import blob_id
from iterdec.data.official import read_official
from iterdec.data.splits import make_splits
from iterdec.errors import InputError
from iterdec.settings import Settings
from iterdec.steps import END, Example
from iterdec.tasks import TASKS, scan

REAL = Path(__file__).parents[2] / "shared/data" / "scan"
needs_real_files = pytest.mark.skipif(not REAL.is_dir(), reason="SCAN's files are not here")

LINE = "IN: hop twice OUT: I_HOP I_HOP"
HOP = Example(("hop", "twice"), ("I_HOP", "I_HOP"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_duplicates_are_kept_and_blank_lines_skipped(tmp_path, encoding):
    path = tmp_path / "tasks.txt"
    path.write_bytes(f"{LINE}\r\n\r\n {LINE}\t\r\n\r\n".encode(encoding))
    assert scan.read(path) == [HOP, HOP]


@pytest.mark.parametrize(
    "line",
    [
        "hop OUT: I_HOP",
        "IN: hop I_HOP",
        "IN: OUT: I_HOP",
        "IN: hop OUT:",
        "OUT: I_HOP IN: hop",
        "IN: hop OUT: I_HOP OUT: I_HOP",
        f"{LINE} IN: hop",
        f"{LINE} {END}",
    ],
)
def test_a_malformed_line_is_named(tmp_path, line):
    path = tmp_path / "tasks.txt"
    path.write_text(f"{LINE}\n\n{line}\n")
    with pytest.raises(InputError, match=r"tasks\.txt, line 3: "):
        scan.read(path)


def test_an_empty_or_missing_file_is_named(tmp_path):
    (tmp_path / "length_split").mkdir()
    (tmp_path / "length_split/tasks_train_length.txt").write_text("\n")
    with pytest.raises(InputError, match=r"tasks_train_length\.txt: no examples"):
        read_official(TASKS["scan/length"], str(tmp_path), None)
    with pytest.raises(InputError, match=r"tasks_test_length\.txt: no such file"):
        read_official(TASKS["scan/length"], str(tmp_path), "test")


@pytest.mark.parametrize("task", scan.TASKS, ids=lambda task: task.name)
def test_a_split_takes_one_step_and_has_a_hash_for_each_file(task):
    (step,) = task.steps_of(HOP)
    assert (step.input, step.output) == (HOP.source, (*HOP.answer, END))
    assert {*task.official.train, *task.official.tests["test"]} <= set(scan.RELEASE.hashes)


@needs_real_files
def test_the_hashes_are_those_of_the_real_files():
    assert {name: blob_id(REAL / name) for name in scan.RELEASE.hashes} == scan.RELEASE.hashes


@needs_real_files
@pytest.mark.parametrize(
    ("split", "counts"),
    [
        ("simple", [16_728, 4_182]),
        ("length", [16_990, 3_920]),
        ("addprim_jump", [14_670, 7_706]),
        ("addprim_turn_left", [21_890, 1_208]),
    ],
)
def test_every_real_line_is_an_example(split, counts):
    task = TASKS[f"scan/{split}"]
    assert [len(read_official(task, str(REAL), test)) for test in (None, "test")] == counts


@needs_real_files
def test_training_keeps_every_repeat_of_the_primitive():
    splits = make_splits(TASKS["scan/addprim_jump"], Settings(data=str(REAL)))
    assert Counter(example.source for example in splits.train)["jump",] == 1_467
