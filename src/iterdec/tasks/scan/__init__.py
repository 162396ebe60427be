"""SCAN (Lake and Baroni, 2018): commands to actions, in four splits and any other."""

import re
from pathlib import Path

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import Example, Scheme, direct, tokenise
from iterdec.core.task import ANYWHERE, OfficialFiles, Release, Task
from iterdec.files.text import read_records
from iterdec.tasks.scan.language import check, rewrite, with_made_up_verbs

IN, OUT = "IN:", "OUT:"
FORM = f"'{IN} command {OUT} actions'"

RELEASE = Release(
    name="scan",
    url="https://raw.githubusercontent.com/brendenlake/SCAN/"
    "c4b756cbc010d75c912f16c42c8f15dc6b7e6c8f/",
    hashes={
        "simple_split/tasks_train_simple.txt": "26cf5116d94e771782320de2d250235c31af4248",
        "simple_split/tasks_test_simple.txt": "e42193a1765705df196aa6f0b316dda20ec2a254",
        "length_split/tasks_train_length.txt": "c7f4a9d5a3ab8ceb177505a906c17bdd0a81697b",
        "length_split/tasks_test_length.txt": "cf40333a2e7eedd12305c5dae5ff6739a6e452ee",
        "add_prim_split/tasks_train_addprim_jump.txt": "87ed95fdc6851931ac9bf2f8932f245e75352ea5",
        "add_prim_split/tasks_test_addprim_jump.txt": "242eb2c7effc8673010868b854bc8e0a4c42c42c",
        "add_prim_split/tasks_train_addprim_turn_left.txt": (
            "2fdc6edffc49b40f6520505e1a592effca7ec7c8"
        ),
        "add_prim_split/tasks_test_addprim_turn_left.txt": (
            "54dc1509e732b968e83b55ada28fdd83208515c5"
        ),
    },
)


def read(path: Path) -> list[Example]:
    """A file's examples, with the repeats by which the `addprim` splits weight their primitive."""
    return read_records(path, _parse, FORM)


def _parse(line: str) -> Example:
    tokens = tokenise(line)
    if tokens[0] == IN and tokens.count(IN) == tokens.count(OUT) == 1:
        middle = tokens.index(OUT)
        if 1 < middle < len(tokens) - 1:
            return Example(tokens[1:middle], tokens[middle + 1 :])
    raise InputError(f"expected {FORM}, found {quoted(line)}; correct or remove it")


def _split(name: str, folder: str, tested: str) -> Task:
    return Task(
        name=f"scan/{name}",
        summary=f"commands to actions; tests on {tested}",
        schemes={"brackets": Scheme(rewrite, check=check), "direct": direct()},
        official=OfficialFiles(
            RELEASE,
            train=(f"{folder}/tasks_train_{name}.txt",),
            tests={"test": (f"{folder}/tasks_test_{name}.txt",)},
            read=read,
        ),
        augment=with_made_up_verbs if name == "addprim_jump" else None,
        settings={"updates": 1200, "valid_every": 600},
    )


def other_split(name: str) -> Task | None:
    """`scan/NAME`, for any split whose files lie somewhere in the user's folder."""
    found = re.fullmatch(r"scan/(\w+)", name)
    return _split(found[1], ANYWHERE, "the split's test file") if found else None


TASKS = (
    _split("simple", "simple_split", "a random fifth of the commands"),
    _split("length", "length_split", "24 to 48 actions, after training on up to 22"),
    _split("addprim_jump", "add_prim_split", "'jump' in phrases, after training on it alone"),
    _split(
        "addprim_turn_left", "add_prim_split", "'turn left' in phrases, after training on it alone"
    ),
)
