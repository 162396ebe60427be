"""Sources answered on several cores. The kernels and torch work without Python's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from iterdec.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

Check = Callable[[], None]
"""Raises once the results are no longer wanted, as after Ctrl-C."""

SHARE_TOKENS = 2**16
OVERHEAD = 16
"""What a source or a step counts for beside its tokens, so that empty ones are bounded too."""


def check_threads(threads: int) -> None:
    if not 1 <= threads <= 1024:
        raise InputError(f"the number of threads must be from 1 to 1,024, not {threads}")


def in_threads(
    work: Callable[[Iterable[T], Check], Iterable[R]],
    items: Iterable[T],
    tokens: Callable[[T], int],
    threads: int,
) -> Iterator[R]:
    """What `work` gives, one result an item and in order, with the items dealt out like cards."""
    abandoned = Event()

    def check() -> None:
        if abandoned.is_set():
            raise CancelledError

    if threads == 1:
        yield from work(items, check)
        return
    rounds: deque[list[Future[list[R]]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for dealt in _rounds(items, tokens, threads * SHARE_TOKENS):
                hands = (dealt[first::threads] for first in range(min(threads, len(dealt))))
                rounds.append([pool.submit(lambda own: [*work(own, check)], one) for one in hands])
                if len(rounds) > 1:  # The next round keeps the threads busy meanwhile.
                    yield from _gathered(rounds.popleft())
            while rounds:
                yield from _gathered(rounds.popleft())
        finally:
            abandoned.set()


def _rounds(items: Iterable[T], tokens: Callable[[T], int], most: int) -> Iterator[list[T]]:
    held: list[T] = []
    total = 0
    for item in items:
        held.append(item)
        if (total := total + tokens(item) + OVERHEAD) >= most:
            yield held
            held, total = [], 0
    if held:
        yield held


def _gathered(hands: Sequence[Future[list[R]]]) -> Iterator[R]:
    results = [hand.result() for hand in hands]
    return (results[at % len(hands)][at // len(hands)] for at in range(sum(map(len, results))))
