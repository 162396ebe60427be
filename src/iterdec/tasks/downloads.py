"""Official benchmark files, fetched once into a cache and checked against their hashes."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import pooch

from iterdec.core.cache import cache_root, own_folder
from iterdec.core.errors import InputError
from iterdec.core.task import Release

TIMEOUT_SECONDS = 30
RETRIES = 2


class _HopelessError(Exception):
    """A fault that would come again. One that may pass is a `ValueError`, which pooch retries."""


def cache_folder(release: Release) -> Path:
    return cache_root() / release.name


def fetch(release: Release, name: str) -> Path:
    """The path of a release's file, downloaded unless the cache holds an intact copy."""
    path, expected = cache_folder(release) / name, release.hashes[name]
    with suppress(OSError):  # An intact copy serves even from another user's folder.
        own_folder(release.name)
    with suppress(OSError):
        if _hash_like(expected, path) == expected:
            return path
    mirror = os.environ.get("ITERDEC_MIRROR")
    url = f"{mirror.rstrip('/')}/{release.name}/{name}" if mirror else release.url + name
    # pooch knows no git blob ids, so it is given no hash, and the downloader does the checking.
    store = pooch.Pooch(path.parent, "", {path.name: None}, {path.name: url}, RETRIES)
    try:
        own_folder(release.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        store.fetch(path.name, downloader=lambda _, draft, __: _download(url, draft, expected))
    except (_HopelessError, ValueError) as error:
        remedy = "try again, or pass a folder of the files with --data"
        raise InputError(f"cannot download {url} ({error}); {remedy}") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or 'permission denied'}); "
            "check the permissions and the free space, or set ITERDEC_CACHE to another folder"
        ) from None
    return path


def blob_id(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _hash_like(expected: str, path: Path) -> str:
    return pooch.file_hash(path) if len(expected) == 64 else blob_id(path)


def _download(url: str, draft: str, expected: str) -> None:
    from requests import RequestException  # Slow to import.

    Path(draft).unlink()  # pooch makes it private. Made anew, it follows the umask.
    try:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)(url, draft, None)
    except ValueError:
        raise _HopelessError("not a valid address; check ITERDEC_MIRROR") from None
    except RequestException as error:
        if error.response is None:
            raise ValueError("the connection failed or was cut") from None
        status = error.response.status_code
        raise (_HopelessError if status < 500 else ValueError)(f"HTTP {status}") from None
    if (found := _hash_like(expected, Path(draft))) != expected:
        raise _HopelessError(f"its hash starts {found[:12]}, not {expected[:12]}")
