"""Train the models of an ensemble side by side, on the cores that are free."""

import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import loky
from filelock import FileLock

from iterdec.core.errors import TrainingError
from iterdec.training.lifeline import stop_with_parent

Job = Callable[[], None]


def side_by_side(first: Job, others: Sequence[Job], threads: int) -> None:
    """Do `first` in this process, and the others wherever a core is free.

    loky, unlike multiprocessing, can hand a user's own functions to a process, and needs no guard
    in the user's script.
    """
    waiting = deque(others)
    workers = min(loky.cpu_count() // threads - 1, len(others))

    def work(run: Callable[[Job], None]) -> None:
        while job := _next(waiting):
            run(job)

    if workers < 1:
        first()
        work(lambda job: job())
        return
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(workers) as helpers:
        lifeline = str(Path(folder) / "lifeline")
        with FileLock(lifeline):  # Leaving it early stops the workers, once they have saved.
            pool = loky.ProcessPoolExecutor(
                workers, initializer=stop_with_parent, initargs=(lifeline,)
            )
            try:
                helping = [
                    helpers.submit(work, lambda job: pool.submit(job).result())
                    for _ in range(workers)
                ]
                first()
                work(lambda job: job())
                for one in helping:
                    one.result()
                pool.shutdown()
            except loky.BrokenProcessPool:
                raise TrainingError(
                    "a process that trained one of the models was killed, perhaps for its memory; "
                    "continue with --resume"
                ) from None
            finally:
                waiting.clear()
                pool.shutdown(wait=False)


def _next(waiting: deque[Job]) -> Job | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
