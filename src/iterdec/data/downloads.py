"""Official benchmark files, fetched once into a cache and checked against their hashes."""

import hashlib
import os
import sys
from pathlib import Path

import pooch

from iterdec.errors import InputError
from iterdec.tasks.task import Release


def cache_folder(release: Release) -> Path:
    return Path(os.environ.get("ITERDEC_CACHE") or pooch.os_cache("iterdec")) / release.name


def fetch(release: Release, name: str) -> Path:
    """The path of a release's file, downloaded unless the cache holds an intact copy."""
    folder, expected = cache_folder(release), release.blob_ids[name]
    path = folder / name
    if path.is_file() and blob_id(path) == expected:
        return path
    mirror = os.environ.get("ITERDEC_MIRROR")
    url = f"{mirror.rstrip('/')}/{release.name}/" if mirror else release.url

    # pooch knows no git blob ids, so the check runs here, before it moves the file into place.
    def download_and_check(url: str, temporary: str, cache: pooch.Pooch) -> None:
        print(f"downloading {url}", file=sys.stderr)
        pooch.HTTPDownloader(timeout=30)(url, temporary, cache)
        if (found := blob_id(Path(temporary))) != expected:
            raise InputError(f"{url}: has the hash {found}, not {expected}; it was not kept")

    cache = pooch.Pooch(folder, url, registry={name: None}, retry_if_failed=2)
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        path.unlink(missing_ok=True)
        cache.fetch(name, downloader=download_and_check)
    except OSError as error:  # The errors of `requests` are among these.
        raise InputError(
            f"cannot download {url}{name} into {folder} ({_cause(error)}); "
            "try again, or pass a folder that holds the files with --data"
        ) from None
    finally:
        logger.disabled = was_disabled
    return path


def blob_id(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _cause(error: OSError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return error.strerror or type(error).__name__
