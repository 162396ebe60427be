"""No command writes over a file that a run needs or was made from, and all others as before."""

import json
import shutil
import stat
from pathlib import Path

import pytest

import iterdec

RELEASE_1 = Path(__file__).parents[1] / "runs" / "release-1"
QUICK = ("--max-length", 6, "--max-steps", 1)


def pairs(name, count):
    return "source\ttarget\n" + "".join(f"{name} {index}\t{index}\n" for index in range(count))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, count in ("data", 30), ("valid", 2), ("test", 2):
        (folder / f"{name}.tsv").write_text(pairs(name, count))
    (folder / "config.toml").write_text("updates = 1\nwidth = 16\nfeed_forward = 16\nlayers = 1\n")
    files = {name: folder / f"{name}.tsv" for name in ("valid", "test")}
    iterdec.train(
        folder / "data.tsv", folder / "run", config=folder / "config.toml", quiet=True, **files
    )
    for suffix in ".tsv", ".toml":
        (folder / f"new{suffix}").write_text("source\ndata 1\n")
    for suffix in ".json", ".jsonl":
        (folder / f"new{suffix}").write_text('{"source": "data 1"}\n')
    (folder / "link.tsv").symlink_to("data.tsv")
    (folder / "link.html").symlink_to("run/run.json")
    (folder / "here").symlink_to(".")
    shutil.copytree(RELEASE_1 / "characters", folder / "other")
    return folder


@pytest.fixture
def old_project(tmp_path, monkeypatch):
    """A run of release 1, which knows only the name of its training file, words.csv."""
    shutil.copytree(RELEASE_1 / "characters", tmp_path / "run")
    shutil.copy(RELEASE_1 / "words.csv", tmp_path)
    (tmp_path / "new.csv").write_text("source,target\nabc,cba\n")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def assert_refused(cli):
    def assert_refused(*arguments):
        before = contents()
        status, _, err = cli(*arguments)
        assert contents() == before
        assert (status, "would replace" in err) == (2, True)

    return assert_refused


@pytest.mark.parametrize(
    "out",
    [
        "data.tsv",
        "valid.tsv",
        "test.tsv",
        "config.toml",
        "new.tsv",
        "absent/../new.tsv",
        "link.tsv",
        "here/data.tsv",
        "absent/../data.tsv",
        "run/run.json",
        "run/metrics.jsonl",
        "other/vocabulary.json",
    ],
)
def test_predict_spares_what_a_run_needs_or_was_made_from(
    project, monkeypatch, assert_refused, out
):
    monkeypatch.chdir(project)
    table = "new" + Path(out).suffix
    assert_refused("predict", "run", table, "--out", out, *QUICK)


def test_export_and_report_spare_the_files_of_any_run(project, monkeypatch, assert_refused):
    monkeypatch.chdir(project)
    assert_refused("export", "data.tsv", "--out", "other/metrics.jsonl")
    assert_refused("report", "other", "--out", "link.html", "--limit", 1)


def test_export_spares_the_files_that_it_reads(tmp_path, monkeypatch, assert_refused):
    monkeypatch.chdir(tmp_path)
    for name in "a.src", "a.tgt":
        Path(name).write_text("".join(f"{index}\n" for index in range(30)))
    assert_refused("export", "a.src", "--out", "a.tgt")
    shutil.copytree(RELEASE_1 / "cogs-data", "cogs")
    assert_refused("export", "cogs", "--data", "cogs", "--out", "cogs/gen.tsv")


def test_only_the_tasks_files_in_a_data_folder_are_spared(
    cli, tmp_path, monkeypatch, assert_refused
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASE_1 / "cogs", "run")
    shutil.copytree(RELEASE_1 / "cogs-data", "cogs")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["settings"]["data"] = str(tmp_path / "cogs")
    Path("run/run.json").write_text(json.dumps(manifest))
    Path("new.tsv").write_text("source\nA cat ran .\n")
    assert_refused("predict", "run", "new.tsv", "--out", "cogs/dev.tsv", *QUICK)
    Path("cogs/answers.tsv").write_text("old")
    assert cli("predict", "run", "new.tsv", "--out", "cogs/answers.tsv", *QUICK).status == 0


@pytest.mark.usefixtures("old_project")
def test_a_run_of_release_1_knows_its_training_file_by_its_name(assert_refused):
    assert_refused("predict", "run", "new.csv", "--out", "words.csv")
    shutil.copy("words.csv", "copy.csv")
    assert_refused("predict", "run", "copy.csv", "--out", "words.csv")


@pytest.mark.usefixtures("old_project")
@pytest.mark.parametrize("table", ["new.csv", "words.csv"])
@pytest.mark.parametrize("out", ["answers.csv", "run/answers.csv", "nightly/answers.csv"])
def test_another_file_is_replaced_every_night_and_keeps_its_permissions(cli, table, out):
    assert cli("predict", "run", table, "--out", out).status == 0
    Path(out).chmod(0o600)
    first = Path(out).stat()
    assert cli("predict", "run", table, "--out", out).status == 0
    assert Path(out).stat().st_ino != first.st_ino
    assert stat.S_IMODE(Path(out).stat().st_mode) == 0o600


@pytest.mark.usefixtures("old_project")
def test_a_file_that_is_only_named_like_a_runs_is_replaced(cli):
    Path("new.json").write_text('{"source": "abc"}\n')
    Path("run.json").write_text('{"source": "old"}\n')
    assert cli("predict", "run", "new.json", "--out", "run.json").status == 0
    assert "abc" in Path("run.json").read_text()


def test_the_files_of_every_ancestor_are_spared(project, tmp_path, monkeypatch, assert_refused):
    monkeypatch.chdir(tmp_path)
    older = project / "run"
    for name in "second", "third":
        Path(f"{name}.tsv").write_text(pairs(name, 2))
        older = iterdec.train(f"{name}.tsv", name, start_from=older, updates=1, quiet=True).path
    shutil.rmtree("second")
    for out in "second.tsv", project / "data.tsv", project / "valid.tsv":
        assert_refused("predict", "third", project / "new.tsv", "--out", out, *QUICK)


def test_so_are_those_of_an_ancestor_in_format_2(tmp_path, monkeypatch, assert_refused):
    monkeypatch.chdir(shutil.copytree(RELEASE_1.with_name("release-2"), tmp_path / "here"))
    for path in Path().glob("*/run.json"):
        path.write_text(path.read_text().replace("/project", str(Path.cwd())))
    assert_refused("predict", "started", "more-nouns.tsv", "--out", "nouns.tsv", *QUICK)
