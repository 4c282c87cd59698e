import gc
import os
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graftboost.core.compute.pool import map_ranges, map_tasks
from support import assert_same_trees, table, train
from support.fronts import through_each_front
from support.processes import needs_posix, run_python


@given(st.integers(1, 5), st.integers(0, 500), st.integers(0, 50), st.integers(1, 200))
def test_ranges_cover_everything_once_and_in_order(threads, length, smallest, largest):
    ranges = map_ranges(threads, range, length, smallest, largest)
    assert [index for part in ranges for index in part] == list(range(length))
    assert max(map(len, ranges)) <= largest


def test_a_helpers_error_reaches_the_caller():
    both_have_begun, caller = threading.Barrier(2), threading.current_thread()

    def task(_):
        both_have_begun.wait(30)
        if threading.current_thread() is not caller:
            raise KeyError("from the helper")

    with pytest.raises(KeyError, match="from the helper"):
        map_tasks(2, task, 2)


def test_several_threads_train_their_own_models():
    X, y = table(40_000, 10)
    expected = train(X, y, 5)
    with ThreadPoolExecutor(4) as threads:
        for learner in threads.map(lambda _: train(X, y, 5, {"nthread": 3}), range(4)):
            assert_same_trees(expected, learner)


def test_more_threads_than_cores_do_not_burn_time():
    X, y = table(100_000, 20)

    def seconds(threads):
        start = time.process_time()
        train(X, y, 10, {"nthread": threads})
        return time.process_time() - start

    alone, crowded = (min(seconds(threads) for _ in range(2)) for threads in (1, 64))
    assert crowded < 4 * alone * min(os.cpu_count(), 64)  # Waiting threads spin on idle cores.


@through_each_front
def test_fits_leave_no_memory_and_no_threads_behind(fit):
    X, y = table(3000)

    def after(fits):
        for seed in range(fits):
            fit(X + seed, y, 1, {"nthread": 2, "eta": 1 / (1 + seed)})(X)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], threading.active_count()

    after(1)
    tracemalloc.start()
    try:
        (memory, threads), (later_memory, later_threads) = after(10), after(40)
    finally:
        tracemalloc.stop()
    # Python's own caches fill up to about 150 KB. The labels of those 40 fits alone have 480 KB.
    assert later_memory - memory < 200_000
    assert later_threads <= threads


@needs_posix
def test_a_forked_child_trains_on_threads_of_its_own():
    printed = run_python(
        """
        import os, threading, numpy as np, graftboost as gb
        X = np.random.default_rng(0).normal(size=(50_000, 8))
        def fit():
            return gb.Learner.create(nthread=2).fit(gb.Dataset(X, X[:, 0]), 3).predict(X)
        expected, threads = fit(), threading.active_count()
        if os.fork() == 0:
            print((fit() == expected).all(), threading.active_count() == threads, flush=True)
            os._exit(0)
        os.wait()
        """
    )
    assert printed == "True True"


@needs_posix
def test_a_fork_during_compilation_does_not_hang_the_child():
    printed = run_python(
        """
        import os, signal, threading, time, numba
        from numba.core.compiler_lock import global_compiler_lock
        import graftboost.core.compute.jit
        is_held = threading.Event()
        def compile_slowly():
            with global_compiler_lock:
                is_held.set()
                time.sleep(0.3)
        threading.Thread(target=compile_slowly).start()
        is_held.wait()
        if os.fork() == 0:
            signal.alarm(60)
            print(numba.njit(lambda: 7)(), flush=True)
            os._exit(0)
        os.wait()
        """
    )
    assert printed == "7"
