import os
from pathlib import Path

import pytest

from iterdec.core.errors import InputError
from iterdec.files.atomic import drafting, replacing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("failing", [0, 1])
def test_no_file_is_replaced_unless_all_fit_on_the_disk(tmp_path, failing):
    def write():
        with (
            replacing(tmp_path / "a", tmp_path / "b") as files,
            Path("/dev/full").open("wb") as full,
        ):
            os.dup2(full.fileno(), files[failing].fileno())
            for file in files:
                file.write(b"new")

    for name in "ab":
        (tmp_path / name).write_bytes(b"old")
    with pytest.raises(InputError, match="cannot be written"):
        write()
    assert contents(tmp_path) == {"a": b"old", "b": b"old"}


def test_a_run_takes_over_the_draft_that_a_kill_left(tmp_path):
    (tmp_path / "draft").write_bytes(b"cut short")
    with drafting(tmp_path / "a", "draft") as file:
        file.write(b"new")
    assert contents(tmp_path) == {"a": b"new"}


def test_a_path_through_a_link_leads_where_the_system_takes_it(tmp_path):
    (tmp_path / "far/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/inner")
    with replacing(tmp_path / "link/../a") as (file,):
        file.write(b"new")
    assert (tmp_path / "far/a").read_bytes() == b"new"
