"""A worker process that stops with its parent."""

import os
import signal
import threading
import time

import filelock

SECONDS_TO_SAVE = 30


def stop_with_parent(lifeline: str) -> None:
    """The parent holds this lock while it wants the work, and loses it even on SIGKILL.

    Waiting on standard input would do too, but on Windows that can hang the import of NumPy.
    """
    threading.Thread(target=_wait, args=[lifeline], daemon=True).start()


def _wait(lifeline: str) -> None:
    with filelock.FileLock(lifeline):
        pass
    # Training saves a checkpoint, and then exits. On Windows, `os.kill` would run no handler.
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)
