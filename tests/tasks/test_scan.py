import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import iterdec
from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import END, Example, tokenise
from iterdec.tasks import TASKS, scan
from iterdec.tasks.downloads import blob_id
from iterdec.tasks.official import read_official
from iterdec.tasks.splits import make_splits

REAL = Path(__file__).parents[3] / "shared/data" / "scan"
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
def test_a_split_has_a_direct_step_and_a_hash_for_each_file(task):
    (step,) = task.steps_of(HOP, "direct")
    assert (step.input, step.output) == (HOP.source, (*HOP.answer, END))
    assert {*task.official.train, *task.official.tests["test"]} <= set(scan.RELEASE.hashes)


def meaning(words):
    """A slow and obvious reference."""
    for at, word in enumerate(words):
        if word in ("and", "after"):
            first, second = meaning(words[:at]), meaning(words[at + 1 :])
            return first + second if word == "and" else second + first
    if words[-1] in ("twice", "thrice"):
        return meaning(words[:-1]) * (2 if words[-1] == "twice" else 3)
    act = () if words[0] == "turn" else (f"I_{words[0].upper()}",)
    turn = (f"I_TURN_{words[-1].upper()}",) if len(words) > 1 else ()
    return (turn + act) * 4 if "around" in words else turn * (len(words) - 1) + act


PHRASES = [
    f"{verb} {side} {times}"
    for verb in ("turn", "jump")
    for side in ("", "left", "opposite right", "around left")[verb == "turn" :]
    for times in ("", "twice", "thrice")
]
COMMANDS = [
    tokenise(text)
    for text in PHRASES
    + [f"{a} {word} {b}" for a in PHRASES for word in ("and", "after") for b in PHRASES]
]


def test_the_steps_reach_each_commands_meaning_and_pass_no_other_command():
    task, commands = TASKS["scan/simple"], set(COMMANDS)
    for command in COMMANDS:
        steps = task.steps_of(command)
        assert steps[-1].output == (*meaning(command), END)
        assert commands.isdisjoint(step.output for step in steps)


@pytest.mark.parametrize("text", ["hop", "turn", "jump and", "jump around", "( I_JUMP )", "twice"])
def test_what_is_no_command_is_refused(text):
    with pytest.raises(InputError, match="no SCAN command"):
        TASKS["scan/simple"].steps_of(tokenise(text))


def test_augmentation_keeps_meanings_and_adds_no_real_command():
    examples = [Example(command, meaning(command)) for command in COMMANDS]
    added = TASKS["scan/addprim_jump"].augment(examples, Random(0))
    assert len(added) == sum("jump" in command for command in COMMANDS)
    for example in added:
        assert example.answer == meaning(example.source)
        assert any(word.startswith("verb") for word in example.source)
        assert "jump" not in example.source


def test_augmentation_is_counted_and_can_be_turned_off(cli, tmp_path):
    (tmp_path / "add_prim_split").mkdir()
    lines = [f"IN: {' '.join(one)} OUT: {' '.join(meaning(one))}\n" for one in COMMANDS[9:21]]
    for name in "train", "test":
        (tmp_path / f"add_prim_split/tasks_{name}_addprim_jump.txt").write_text("".join(lines))
    for flags, counts in ((), (22, 11)), (("--no-augment",), (11, 0)):
        run = tmp_path / str(counts[1])
        cli("train", "scan/addprim_jump", "--data", tmp_path, "--out", run, "--updates", 1, *flags)
        found = cli("eval", run, "--data", tmp_path, "--max-steps", 1, "--max-length", 9, "--json")
        origin = json.loads(found.out)["origin"]
        assert (origin["training_examples"], origin["augmented_examples"]) == counts


def test_any_other_split_is_found_in_a_folder(cli, tmp_path, tiny):
    (tmp_path / "filler_split").mkdir()
    lines = [f"IN: {' '.join(one)} OUT: {' '.join(meaning(one))}\n" for one in COMMANDS]
    test = tmp_path / "filler_split/tasks_test_filler_num0.txt"
    test.write_text("".join(lines[:3]))
    test.with_name("tasks_train_filler_num0.txt").write_text("".join(lines[3:20]))
    run = iterdec.train("scan/filler_num0", tmp_path / "run", data=str(tmp_path), **tiny)
    for given in {"data": tmp_path}, {"test": test}:
        found = run.evaluate(max_steps=1, max_length=9, **given)
        assert (found.origin.task, found.tests["test"].examples) == ("scan/filler_num0", 3)
    assert run.evaluate(max_steps=1, max_length=9).origin.test_data == str(tmp_path)
    assert "give its folder" in cli("eval", run.path, "--data", "official").err
    assert "scan/length" in cli("train", "scan/lenght", "--out", tmp_path / "typo").err
    missing = cli("train", "scan/other", "--data", tmp_path, "--out", tmp_path / "other")
    assert "tasks_train_other.txt: no such file" in missing.err
    (tmp_path / test.name).write_text(lines[0])
    assert "two files" in cli("eval", run.path, "--data", tmp_path).err


@needs_real_files
def test_the_steps_reach_the_real_answers():
    task = TASKS["scan/length"]
    for example in read_official(task, str(REAL), "test")[::8]:
        assert task.steps_of(example.source)[-1].output == (*example.answer, END)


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
