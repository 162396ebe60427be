"""Where downloads and compiled kernels are kept."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    root = os.environ.get("ITERDEC_CACHE") or platformdirs.user_cache_dir("iterdec")
    return Path(os.path.expanduser(root))  # noqa: PTH111 (Path's can raise)
