"""iterdec replaces and deletes only what it wrote, and keeps private rows private."""

import itertools
import os
import shutil
import stat
from pathlib import Path
from random import Random

import pytest

import iterdec
from iterdec.files.writing import write_pairs

RELEASE_2 = Path(__file__).parent / "release-2"
ROWS = [(f"send K{number} to N{number}", f"N{number} gets K{number}") for number in range(30)]
QUICK = {"updates": 1, "width": 8, "model": "span", "layers": 1, "quiet": True}
LIMITS = ("--max-length", 6, "--max-steps", 1)
LIKE_OURS = [
    *("models-20261230/mine.txt", "models-0123abcd/2/run.json", "models-deadbeef"),
    *("run.json.partial", "best.safetensors.partial", ".0123456789abcdef.partial"),
    *("tensorboard/events.out.tfevents.1.mine", "history.json", "log.txt", "choices.json"),
]
IN_THE_WAY = [".successor/mine.txt", ".choosing/choices.json", "traces.json.gz", "tests.json"]


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _one_core(monkeypatch, tmp_path):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    monkeypatch.chdir(tmp_path)
    write_pairs(Path("rows.csv"), ROWS)


def scatter(rng, names):
    """Put files beside the run, in it, and in its inner folders."""
    folders = [Path(), Path("run"), *(one for one in Path("run").rglob("*") if one.is_dir())]
    mine = {}
    for name in [*names, *(f"{rng.getrandbits(32):x}" for _ in range(4))]:
        for path in {Path("run", name), rng.choice(folders) / name}:
            if not os.path.lexists(path) and not any(one.is_file() for one in path.parents):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(mine.setdefault(path, f"mine {rng.random()}"))
    return mine


def killed_at(monkeypatch, moment, command):
    """From that change to the disk on, nothing more happens, not even the cleaning up."""
    changes = itertools.count()

    def dying(real):
        def change(*arguments, **keywords):
            if next(changes) >= moment:
                raise Killed
            return real(*arguments, **keywords)

        return change

    with monkeypatch.context() as patch:
        for name in "replace", "unlink", "rmdir":
            patch.setattr(os, name, dying(getattr(os, name)))
        try:
            command()
        except (Killed, iterdec.InputError):
            return


@pytest.mark.parametrize("seed", range(6))
def test_a_users_files_outlast_every_command_and_a_kill(cli, monkeypatch, seed):
    rng = Random(seed)

    def train(**settings):
        kind = rng.choice([{"ensemble": 2}, {"hold_out": "none"}, {"scheme": "discovered"}, {}])
        iterdec.train("rows.csv", "run", **settings or QUICK | kind | {"overwrite": True})

    def resume():
        train(resume=True, quiet=True)

    if seed % 2:
        shutil.copytree(RELEASE_2 / "few-rows", "run")
    else:
        train(**QUICK, ensemble=2, tensorboard=seed == 0)
    mine = scatter(rng, LIKE_OURS + rng.sample(IN_THE_WAY, 2 * (seed > 3)))
    commands = [
        *(resume, train, train),
        lambda: cli("predict", "run", "rows.csv", "--out", "run/answers.csv", *LIMITS),
        lambda: cli("export", "rows.csv", "--out", "run/export.tsv"),
    ]
    for command in commands:
        for moment in rng.randrange(60), 10**9:
            killed_at(monkeypatch, moment, command)
            assert {path: path.read_text() for path in mine} == mine
    if seed <= 3:  # Nothing was in the way, so the last run stands.
        assert iterdec.load("run").settings.width == 8


def test_an_overwritten_run_leaves_nothing_of_its_own_behind():
    shutil.copytree(RELEASE_2 / "ensemble", "run")
    for changes in {"hold_out": "none"}, {"tensorboard": True}, {}:
        iterdec.train("rows.csv", "run", overwrite=True, **QUICK | changes)
    iterdec.train("rows.csv", "new", **QUICK)
    left, right = (
        sorted(one.name.split("-")[0] for one in Path(run).iterdir()) for run in ("run", "new")
    )
    assert left == right


@pytest.mark.parametrize("name", ["run.json", ".lock", ".written", "trust.json"])
def test_a_file_with_a_name_that_a_run_needs_is_refused(name):
    Path("run").mkdir()
    Path("run", name).write_text("mine")
    with pytest.raises(iterdec.InputError, match=f"holds {name}, which iterdec did not write"):
        iterdec.train("rows.csv", "run", overwrite=True, **QUICK)
    assert Path("run", name).read_text() == "mine"


def test_a_ledger_cannot_name_a_file_outside_its_folder():
    iterdec.train("rows.csv", "run", **QUICK)
    Path("run/up").symlink_to("..")
    with Path("run/.written").open("a") as ledger:
        ledger.write(f"\n+../rows.csv\n+up/rows.csv\n+{Path('rows.csv').absolute()}")
    iterdec.train("rows.csv", "run", overwrite=True, **QUICK)
    assert Path("rows.csv").exists()


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_what_holds_rows_is_no_more_open_than_they_are(cli, monkeypatch, mode):
    monkeypatch.setattr("loky.cpu_count", lambda: 2 if mode == 0o600 else 1)
    Path("rows.csv").chmod(mode)
    Path("out").mkdir()
    Path("out/export.tsv").touch(0o644)
    write_pairs(Path("open.csv"), [("send A to B", "B gets A")])
    iterdec.train("rows.csv", "out/run", ensemble=2, **QUICK)
    iterdec.train("open.csv", "out/next", start_from="out/run", updates=1, quiet=True)
    for command in (
        ["export", "rows.csv", "--out", "out/export.tsv"],
        ["predict", "out/run", "rows.csv", "--out", "out/answers.csv", *LIMITS],
        ["report", "out/run", "--out", "out/report.html", *LIMITS],
    ):
        assert cli(*command).status == 0
    written = [path for path in Path("out").rglob("[!.]*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in written} == {mode}


def test_an_output_that_is_a_link_stays_one(cli):
    Path("real.csv").write_text("old")
    Path("link.csv").symlink_to("real.csv")
    assert cli("export", "rows.csv", "--out", "link.csv").status == 0
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text().startswith("source,target")


def test_an_output_that_is_a_pipe_is_not_replaced(cli):
    os.mkfifo("pipe.csv")
    assert "not a file" in cli("export", "rows.csv", "--out", "pipe.csv").err
    assert Path("pipe.csv").is_fifo()
