"""Do jobs side by side, each in a process of its own that stops with its parent."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol
from uuid import uuid4

import cloudpickle
import loky
from filelock import FileLock

from iterdec.core.errors import InputError, TrainingError
from iterdec.core.plugins import USER_MODULE

SECONDS_TO_SAVE = 30
UNBUFFERED_UTF8 = {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}

Ending = tuple[float, str | None]
"""A job's seconds, and why it failed if it did."""


class Submit(Protocol):
    def __call__(self, job: Callable[[str], object], log: Path | None = None) -> Future[Ending]:
        """The job is given the place that it has taken. What it prints is added to `log`."""


@contextmanager
def pool(places: Sequence[str], environment: Mapping[str, str] = os.environ) -> Iterator[Submit]:
    """One job at a time on each place. On leaving, those that have begun save and stop."""
    free = deque(places)
    processes: list[subprocess.Popen[bytes]] = []
    # A worker imports a user's own modules too, except those that were named as `file.py:name`.
    path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    for name in [name for name in sys.modules if name.startswith(USER_MODULE)]:
        cloudpickle.register_pickle_by_value(sys.modules[name])

    def run(job: Callable[[str], object], log: Path) -> Ending:
        content = cloudpickle.dumps(job)  # Unlike pickle, it can hand over a user's functions.
        place, began = free.popleft(), time.monotonic()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(0o600)  # Training prints some of a user's rows.
        with log.open("ab") as output:
            process = subprocess.Popen(
                # With -P, a file in the working folder cannot take the place of a module.
                [sys.executable, "-P", "-m", __name__, place, lifeline],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**environment, **path, **UNBUFFERED_UTF8},
                start_new_session=True,  # Or Ctrl-C would reach it twice, and cut its saving short.
            )
        processes.append(process)
        process.communicate(content)
        free.append(place)
        return time.monotonic() - began, _cause(process.returncode, log)

    with TemporaryDirectory() as folder:
        lifeline, threads = Path(folder, "lifeline"), ThreadPoolExecutor(len(places))
        try:
            with threads, FileLock(lifeline):
                try:
                    yield lambda job, log=None: threads.submit(
                        run, job, log or Path(folder, uuid4().hex)
                    )
                finally:
                    threads.shutdown(wait=False, cancel_futures=True)
        finally:  # A second Ctrl-C ends the wait for the workers to save.
            for process in processes:
                process.kill()
                process.wait()


def side_by_side(
    first: Callable[[], None], others: Sequence[Callable[[], None]], threads: int, remedy: str
) -> None:
    """Do `first` in this process, and the others wherever a core is free."""
    workers = min(loky.cpu_count() // threads - 1, len(others))
    if workers < 1:
        for job in first, *others:
            job()
        return
    with pool([""] * workers) as submit:
        futures = {submit(partial(_anywhere, job)): job for job in others}
        first()
        for future, job in list(futures.items()):
            if future.cancel():  # No worker has taken it yet.
                del futures[future]
                job()
        for future in futures:
            if cause := future.result()[1]:
                raise TrainingError(
                    f"a process that trained one of the models failed ({cause}); {remedy}"
                )


def _anywhere(job: Callable[[], None], place: str) -> None:
    job()


def _cause(status: int, log: Path) -> str | None:
    if not status:
        return None
    if status < 0:
        return f"killed by signal {-status}, perhaps for its memory"
    lines = log.read_text("utf-8", "replace").strip().splitlines()
    return lines[-1] if lines else f"exit status {status}"


def _stop_with_parent(lifeline: str) -> None:
    """The parent holds this lock while it wants the work, and loses it even on SIGKILL.

    Waiting on standard input would do too, but on Windows that can hang the import of NumPy.
    """
    with FileLock(lifeline):
        pass
    # Training saves a checkpoint, and then exits. On Windows, `os.kill` would run no handler.
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)


def _work(place: str, lifeline: str) -> None:
    threading.Thread(target=_stop_with_parent, args=[lifeline], daemon=True).start()
    try:
        cloudpickle.loads(sys.stdin.buffer.read())(place)
    except (InputError, TrainingError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _work(*sys.argv[1:])
