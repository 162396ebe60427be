"""Fewer passes of Python's garbage collector while the loop takes a step."""

import gc
from threading import Lock

OBJECTS_BETWEEN_PASSES = 100_000


class _RareCollection:
    """Traces are many small objects without cycles, and a full pass stops every thread.

    The threshold is the whole process's, so the last thread to leave puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._before = Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._before = gc.get_threshold()[0]
                gc.set_threshold(self._before and max(self._before, OBJECTS_BETWEEN_PASSES))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                gc.set_threshold(self._before)


rare_collection = _RareCollection()
