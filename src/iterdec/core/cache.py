"""Where downloads and compiled kernels are kept."""

import errno
import os
import stat
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    root = os.environ.get("ITERDEC_CACHE") or platformdirs.user_cache_dir("iterdec")
    return Path(os.path.expanduser(root))  # noqa: PTH111 (Path's can raise)


def own_folder(name: str) -> Path:
    """A folder of the cache, made if need be, that no other user can write to."""
    root = cache_root().absolute()
    root.mkdir(0o755, parents=True, exist_ok=True)
    if not os.environ.get("ITERDEC_CACHE"):  # A folder that the user names may have other uses.
        _close(root)
    (root / name).mkdir(exist_ok=True)
    _close(root / name)
    return root / name


def is_protected(path: Path) -> bool:
    """Whether only this user, or root, can have written to it."""
    status = path.stat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return os.name != "posix" or (_is_ours(status) and not is_shared)


def _is_ours(status: os.stat_result) -> bool:
    return os.name != "posix" or status.st_uid in (os.geteuid(), 0)


def _close(folder: Path) -> None:
    if not (_is_ours(folder.lstat()) and _is_ours(folder.stat())):
        raise PermissionError(errno.EACCES, f"{folder} belongs to another user")
    if not is_protected(folder):
        folder.chmod(0o700)  # This also shields what is inside, whatever its own mode.
