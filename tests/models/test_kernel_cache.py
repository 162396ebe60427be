"""What happens when a kernel cannot be compiled, or its kept copy cannot be trusted."""

import os
import shutil
import subprocess
from functools import cache

import pytest

import iterdec
from iterdec.core import notes
from iterdec.models import kernels

pytestmark = pytest.mark.skipif(not shutil.which("cc") or os.name != "posix", reason="needs cc")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ITERDEC_CACHE", str(tmp_path / "cache"))
    (tmp_path / "seven.c").write_text("int seven(void) { return 7; }")
    before = os.umask(0)
    yield tmp_path / "cache" / "kernels"
    os.umask(before)


def build(folder):
    """The one library in the cache, after a use."""
    library = kernels._library("cc", *kernels.FLAGS, str(folder.parents[1] / "seven.c"))
    assert library.seven() == 7
    [kept] = folder.iterdir()
    return kept


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + b"x" * 9])
def test_a_damaged_library_is_built_again(folder, damage):
    kept = build(folder)
    kept.write_bytes(damaged := damage(kept.read_bytes()))
    assert build(folder).read_bytes() != damaged


@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_can_write_to_the_cache(folder, exists):
    if exists:
        build(folder).chmod(0o666)
        folder.chmod(0o777)
    assert [path.stat().st_mode & 0o022 for path in (build(folder), folder, folder.parent)] == [
        0
    ] * 3


def test_another_users_folder_is_not_used(folder, monkeypatch):
    folder.mkdir(parents=True)
    if os.geteuid() == 0:
        os.chown(folder, 1, 1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert kernels._library("cc", *kernels.FLAGS, str(folder.parents[1] / "seven.c")).seven() == 7
    assert not list(folder.iterdir())


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (None, "`cc` is missing"),
        (subprocess.CalledProcessError(1, "cc"), "`cc` failed"),
        (subprocess.TimeoutExpired("cc", 30), "took over 30 s"),
    ],
)
def test_python_users_get_one_note_without_kernels(
    pcfg_run, monkeypatch, capsys, error, cause, threads
):
    def fail(*_):
        raise error

    monkeypatch.setattr(kernels, "_compiled", cache(kernels._compiled.__wrapped__))
    # Each note is shown once in a process, so each case needs one of its own.
    monkeypatch.setattr(kernels, "note", lambda text: notes.note(f"{text} {threads}"), False)
    if error:
        monkeypatch.setattr(kernels, "_run", fail)
    else:
        monkeypatch.setenv("PATH", "")
    for wanted, count in ("0", 0), ("1", 1), ("1", 0):
        monkeypatch.setenv("ITERDEC_KERNELS", wanted)
        iterdec.load(pcfg_run, threads=threads).predict(["echo A1", "copy B2"], max_steps=2)
        printed = capsys.readouterr().err
        assert (printed.count("note: "), printed.count(cause)) == (count, count)
