import gc
import threading
import time
from contextlib import suppress
from itertools import count, islice
from random import Random

import pytest

import iterdec
from iterdec.loop import threads
from iterdec.loop.predictor import OBJECTS_BETWEEN_PASSES, rare_collection
from iterdec.loop.threads import in_threads
from iterdec.models import kernels


def doubled(items, check):
    return (2 * item for item in items)


@pytest.mark.parametrize("workers", [1, 2, 3, 7])
def test_results_keep_their_order_and_endless_items_are_read_as_needed(monkeypatch, workers):
    monkeypatch.setattr(threads, "SHARE_TOKENS", 100)
    rng = Random(0)
    for size in range(60):
        found = in_threads(doubled, range(size), lambda _: rng.randrange(50), workers)
        assert list(found) == list(range(0, 2 * size, 2))
    assert list(islice(in_threads(doubled, count(), abs, workers), 3)) == [0, 2, 4]


def test_an_error_in_one_thread_stops_the_others():
    def work(items, check):
        while 1 // items[0]:
            check()
            time.sleep(0.001)

    with pytest.raises(ZeroDivisionError):
        list(in_threads(work, [0, 1], abs, 2))


@pytest.mark.parametrize(("own", "inside"), [(700, OBJECTS_BETWEEN_PASSES), (0, 0)])
def test_the_collector_rests_during_a_step_and_is_then_as_it_was(own, inside):
    before = gc.get_threshold()
    gc.set_threshold(own)
    try:
        with suppress(ZeroDivisionError), rare_collection():
            with rare_collection():
                pass
            during = gc.get_threshold()
            raise ZeroDivisionError
        assert (during, gc.get_threshold()) == ((inside, *before[1:]), (own, *before[1:]))
    finally:
        gc.set_threshold(*before)


@pytest.mark.skipif(not kernels.shutil.which("cc"), reason="there is no C compiler")
def test_a_run_on_two_threads_uses_the_kernel_on_both_and_answers_the_same(pcfg_run, monkeypatch):
    expected = iterdec.load(pcfg_run).evaluate(limit=20).tests["test"]
    both, waited, call = threading.Barrier(2, timeout=30), set(), kernels.Kernels.call

    def together(*arguments):
        if len(waited) < 2:
            waited.add(threading.get_ident())
            both.wait()
        return call(*arguments)

    monkeypatch.setattr(kernels.Kernels, "call", together)
    found = iterdec.load(pcfg_run, threads=2).evaluate(limit=20).tests["test"]
    assert len(waited) == 2
    assert (found.failures, found.single_steps) == (expected.failures, expected.single_steps)
