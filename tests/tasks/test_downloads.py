import hashlib
import io
import json
import os
import stat
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from iterdec.cli import main
from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import Example
from iterdec.core.task import Release
from iterdec.tasks import RELEASES, TASKS
from iterdec.tasks.downloads import fetch
from iterdec.tasks.splits import held_out_tests, make_splits

CONTENT = b"hello\n"
BLOB_ID = "ce013625030ba8dba906f756967f9e9ca394464a"  # From `git hash-object`.
NAME, ADDRESS = "part/file.txt", "/toy/part/file.txt"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        content = self.server.files.get(self.path)
        if content is None or fault == "busy":
            self.send_error(404 if content is None else 503)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:2] if fault == "cut" else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def server(cache, monkeypatch):
    """Used by every test, so that none can reach a real address."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.asked = {ADDRESS: CONTENT}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("ITERDEC_MIRROR", server.url)
        monkeypatch.setenv("ITERDEC_CACHE", str(cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture(params=[BLOB_ID, hashlib.sha256(CONTENT).hexdigest()], ids=["blob", "sha256"])
def release(request, server):
    return Release("toy", f"{server.url}/origin/", {NAME: request.param})


@pytest.fixture
def publish(server, monkeypatch):
    """Serves made-up content as a built-in release's file."""

    def publish(benchmark, name, content):
        server.files[f"/{benchmark}/{name}"] = content
        monkeypatch.setitem(RELEASES[benchmark].hashes, name, hashlib.sha256(content).hexdigest())

    return publish


@pytest.fixture
def pcfg(publish):
    for name in list(RELEASES["pcfg"].hashes):
        stem, side = name.split(".")
        lines = [f"{'copy ' * (side == 'src')}{stem} A{index}\n" for index in range(20)]
        publish("pcfg", name, "".join(lines).encode())


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_fetched_once(release, server, cache):
    assert fetch(release, NAME) == fetch(release, NAME) == cache / "toy" / NAME
    assert [path.read_bytes() for path in files_in(cache)] == [CONTENT]
    assert server.asked == [ADDRESS]


def test_without_a_mirror_the_release_gives_the_address(release, server, monkeypatch):
    monkeypatch.delenv("ITERDEC_MIRROR")
    server.files = {f"/origin/{NAME}": CONTENT}
    assert fetch(release, NAME).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("files", "faults", "cause", "requests"),
    [
        ({ADDRESS: b"other\n"}, [], "its hash starts", 1),
        ({}, [], "HTTP 404", 1),
        ({ADDRESS: CONTENT}, ["cut"] * 3, "was cut", 3),
        ({ADDRESS: CONTENT}, ["busy"] * 3, "HTTP 503", 3),
    ],
)
def test_a_failure_leaves_nothing(release, server, cache, files, faults, cause, requests):
    server.files, server.faults = files, list(faults)
    with pytest.raises(InputError, match=f"{ADDRESS} .*{cause}.*--data") as raised:
        fetch(release, NAME)
    assert len(str(raised.value)) < 200
    assert "\n" not in str(raised.value)
    assert not files_in(cache)
    assert len(server.asked) == requests


def test_a_passing_fault_is_retried(release, server):
    server.faults = ["cut", "busy"]
    assert fetch(release, NAME).read_bytes() == CONTENT


def test_a_damaged_file_is_fetched_again(release, server):
    fetch(release, NAME).write_bytes(b"hellO\n")
    assert fetch(release, NAME).read_bytes() == CONTENT
    assert len(server.asked) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_the_file_follows_the_umask(release, umask):
    before = os.umask(umask)
    try:
        assert stat.S_IMODE(fetch(release, NAME).stat().st_mode) == 0o666 & ~umask
    finally:
        os.umask(before)


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
def test_no_other_user_can_reach_a_download_to_change_it(release, cache):
    before = os.umask(0)
    try:
        for _ in "made", "found open":
            fetch(release, NAME)
            assert stat.S_IMODE((cache / release.name).stat().st_mode) == 0o700
            (cache / release.name).chmod(0o777)
    finally:
        os.umask(before)


def test_a_bad_cache_is_blamed_and_not_the_network(release, server, cache):
    cache.touch()
    with pytest.raises(InputError, match=r"cannot be written.*ITERDEC_CACHE"):
        fetch(release, NAME)
    assert not server.asked


def test_a_mirror_that_is_no_address_is_blamed(release, monkeypatch):
    monkeypatch.setenv("ITERDEC_MIRROR", "some/folder")
    with pytest.raises(InputError, match="check ITERDEC_MIRROR"):
        fetch(release, NAME)


@pytest.mark.usefixtures("pcfg")
def test_the_command_fetches_a_benchmark_and_prints_its_folder(server, cache, capsys):
    for name in "pcfg", "pcfg/productivity":
        assert main(["download", name]) == 0
        assert capsys.readouterr().out == f"{cache / 'pcfg'}\n"
    assert len(server.asked) == len(files_in(cache)) == len(RELEASES["pcfg"].hashes)


@pytest.mark.parametrize(
    ("name", "message"),
    [("scan", "HTTP 404"), ("cfq", "HTTP 404"), ("cartesian", "nothing to fetch"), ("x", "pcfg")],
)
def test_the_command_fails_in_a_line(capsys, name, message):
    assert main(["download", name]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err.splitlines()[-1]
    assert len(err.splitlines()) <= 2


@pytest.mark.usefixtures("pcfg")
def test_pcfg_loads_alike_from_a_download_and_from_a_folder(server, cache):
    task = TASKS["pcfg/productivity"]
    splits = make_splits(task, Settings(data="official"))
    assert server.asked == ["/pcfg/productivity/train.src", "/pcfg/productivity/train.tgt"]
    assert len(splits.train + splits.valid) == 20
    assert {example.answer[0] for example in splits.train} == {"productivity/train"}
    tests = held_out_tests(task, "official")
    assert [example.answer[0] for example in tests["test"]] == ["productivity/test"] * 20

    folder = (cache / "pcfg").rename(cache.parent / "mine")
    assert make_splits(task, Settings(data=str(folder))) == splits
    assert held_out_tests(task, str(folder)) == tests
    (folder / "productivity/test.tgt").unlink()
    with pytest.raises(InputError, match=r"test\.tgt: no such file"):
        held_out_tests(task, str(folder))
    assert len(server.asked) == 4


def test_cfq_needs_its_archive_only_once(publish, server, cache):
    entry = {"questionPatternModEntities": "Who", "sparqlPatternModEntities": "{\nns:a\n}"}
    members = {"dataset.json": [entry], "splits/mcd1.json": {"trainIdxs": [0], "testIdxs": [0]}}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, value in members.items():
            info, content = tarfile.TarInfo(f"cfq/{name}"), json.dumps(value).encode()
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    publish("cfq", "cfq.tar.gz", packed.getvalue())

    expected = {"test": [Example(("Who",), ("{", "a", "}"))]}
    assert held_out_tests(TASKS["cfq/mcd1"], "official") == expected
    (cache / "cfq/cfq.tar.gz").unlink()
    assert held_out_tests(TASKS["cfq/mcd1"], "official") == expected
    assert server.asked == ["/cfq/cfq.tar.gz"]
