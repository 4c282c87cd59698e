"""A thread pool for kernels that release the GIL.

numba's `parallel=True` cannot be used: depending on the machine it aborts when called from two
threads, or kills a forked child. Here the calling thread always works too, and never waits for a
pool thread that has not started. So a busy pool makes a job slower, but cannot deadlock it.
"""

import collections
import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")

_TASKS_PER_THREAD = 4

_this_thread = threading.local()
_allowed_threads = ContextVar("allowed threads", default=1)


def allowed_threads() -> int:
    """Return the threads of the Learner that is calling a metric, `gradients` or `learn`, or 1."""
    return _allowed_threads.get()


@contextlib.contextmanager
def allowing_threads(threads: int) -> Iterator[None]:
    token = _allowed_threads.set(threads)
    try:
        yield
    finally:
        _allowed_threads.reset(token)


class _Request:
    """A request for one pool thread to join a job. The caller may cancel it until it starts."""

    def __init__(self, work: Callable[[int], None], thread: int) -> None:
        self._work: Callable[[int], None] | None = work
        self._thread = thread
        self._lock = threading.Lock()
        self.error: BaseException | None = None
        self.is_abandoned = False

    def run(self) -> None:
        with self._lock:
            try:
                _this_thread.request = self
                if self._work is not None:
                    self._work(self._thread)
            except BaseException as error:
                self.error = error
            finally:
                _this_thread.request = None

    def cancel_or_wait(self) -> None:
        """Wait for the pool thread if it has started; otherwise keep it from starting."""
        with self._lock:
            self._work = None


class _Pool:
    def __init__(self) -> None:
        self.forget_threads()

    def forget_threads(self) -> None:
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._size = 0
        self._lock = threading.Lock()

    def grow_to(self, size: int) -> None:
        with self._lock:
            while self._size < size:
                threading.Thread(target=self._serve, name="graftboost", daemon=True).start()
                self._size += 1

    def submit(self, requests: list[_Request]) -> None:
        self.grow_to(len(requests))
        for request in requests:
            self._requests.put(request)

    def _serve(self) -> None:
        while True:
            self._requests.get().run()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_threads)


def start_threads(threads: int) -> None:
    """Make room for jobs that run inside one another's tasks, on that many threads in all."""
    _pool.grow_to(threads - 1)


def run_together(threads: int, work: Callable[[int], None], abandon: Callable[[], None]) -> None:
    """Call `work(0)` on this thread, and `work(1)`, ... on the pool threads that start in time.

    Any one call must be able to finish the whole job. When one raises, `abandon` is called and
    must make the others return.
    """
    if threads <= 1:
        work(0)
        return

    def work_or_abandon(thread: int) -> None:
        try:
            work(thread)
        except BaseException:
            abandon()
            raise

    requests = [_Request(work_or_abandon, thread) for thread in range(1, threads)]
    try:
        _pool.submit(requests)
        work(0)
        for request in requests:
            request.cancel_or_wait()
    except BaseException:  # Even after Ctrl-C during that wait, no thread may outlive the job.
        abandon()
        for request in requests:
            request.is_abandoned = True
        for request in requests:
            request.cancel_or_wait()
        raise
    for request in requests:
        if request.error is not None:
            raise request.error


def leave_if_abandoned() -> None:
    """On a pool thread, raise if the job has been abandoned. Any long wait must poll this."""
    request = getattr(_this_thread, "request", None)
    if request is not None and request.is_abandoned:
        raise CancelledError


def map_tasks(threads: int, task: Callable[[int], Result], count: int) -> list[Result]:
    """Return `[task(0), ..., task(count - 1)]`, computed on up to `threads` threads."""
    if min(threads, count) <= 1:
        return [task(index) for index in range(count)]
    threads = min(threads, count)
    # Work stealing: a thread takes from the front of its own queue, then from the back of others'.
    # It gets the same queue at every call, so that data stays in one core's cache.
    bounds = [count * thread // threads for thread in range(threads + 1)]
    queues = [collections.deque(range(*pair)) for pair in itertools.pairwise(bounds)]
    results: dict[int, Result] = {}

    def work(thread: int) -> None:
        for owner in (*range(thread, threads), *range(thread)):
            take = queues[owner].popleft if owner == thread else queues[owner].pop
            while queues[owner]:
                try:
                    index = take()
                except IndexError:
                    break
                results[index] = task(index)

    def abandon() -> None:
        for tasks in queues:
            tasks.clear()

    run_together(threads, work, abandon)
    return [results[index] for index in range(count)]


def map_ranges(
    threads: int,
    task: Callable[[int, int], Result],
    length: int,
    smallest: int,
    largest: int = 1 << 22,
) -> list[Result]:
    """Call `task(start, stop)` on consecutive ranges that cover `length`.

    `smallest` is the least size worth waking a thread for. `largest` bounds memory and the wait
    for Ctrl-C. The ranges depend on `threads`, so floats must not be summed across them.
    """
    wanted = min(length // max(1, smallest), threads * _TASKS_PER_THREAD if threads > 1 else 1)
    count = max(1, wanted, -(-length // max(1, largest)))
    if count == 1:
        return [task(0, length)]
    return map_tasks(
        threads, lambda index: task(length * index // count, length * (index + 1) // count), count
    )
