"""Official benchmark files, fetched once into a cache and checked against their hashes."""

import hashlib
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path

import pooch

from iterdec.core.errors import InputError
from iterdec.core.task import Release

TIMEOUT_SECONDS = 30
RETRY_AFTER_SECONDS = (1, 2)


def cache_folder(release: Release) -> Path:
    root = os.environ.get("ITERDEC_CACHE") or pooch.os_cache("iterdec")
    return Path(os.path.expanduser(root), release.name)  # noqa: PTH111 (Path's can raise)


def fetch(release: Release, name: str) -> Path:
    """The path of a release's file, downloaded unless the cache holds an intact copy."""
    path, expected = cache_folder(release) / name, release.hashes[name]
    with suppress(OSError):
        if _hash_like(expected, path) == expected:
            return path
    mirror = os.environ.get("ITERDEC_MIRROR")
    url = f"{mirror.rstrip('/')}/{release.name}/{name}" if mirror else release.url + name
    # `Pooch.fetch` knows no git blob ids, leaves a file private, and retries hopeless errors.
    draft = path.parent / f".{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        print(f"downloading {url}", file=sys.stderr)
        _download(url, draft)
        if (found := _hash_like(expected, draft)) != expected:
            raise _failed(url, f"its hash starts {found[:12]}, not {expected[:12]}")
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}); "
            "check the permissions and the free space, or set ITERDEC_CACHE to another folder"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return path


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def blob_id(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _hash_like(expected: str, path: Path) -> str:
    return sha256(path) if len(expected) == 64 else blob_id(path)


def _download(url: str, path: Path) -> None:
    download = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)
    for wait in *RETRY_AFTER_SECONDS, None:
        try:
            download(url, path, None)
            return
        except ValueError:
            raise _failed(url, "not a valid address; check ITERDEC_MIRROR") from None
        except OSError as error:
            if not hasattr(error, "response"):  # The disk's fault: those of `requests` have one.
                raise
            status = None if error.response is None else error.response.status_code
            if wait is None or status in range(400, 500):
                cause = f"HTTP {status}" if status else "the connection failed or was cut"
                raise _failed(url, cause) from None
            time.sleep(wait)


def _failed(url: str, cause: str) -> InputError:
    return InputError(
        f"cannot download {url} ({cause}); try again, or pass a folder of the files with --data"
    )
