"""Threads for kernels that release the GIL.

numba's `parallel=True` cannot be used: depending on the machine it aborts when called from two
threads, or kills a forked child. Here the caller always works too and never waits for a helper
that has not started, so a busy pool makes a job slower but cannot block it.
"""

import collections
import itertools
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TypeVar

Result = TypeVar("Result")

_TASKS_PER_THREAD = 4

_this_thread = threading.local()


class _Invitation:
    """One helper's seat in a job. Whoever takes the lock first decides whether it is filled."""

    def __init__(self, work: Callable[[int], None], member: int) -> None:
        self._work: Callable[[int], None] | None = work
        self._member = member
        self._lock = threading.Lock()
        self.error: BaseException | None = None
        self.is_abandoned = False

    def accept(self) -> None:
        with self._lock:
            try:
                _this_thread.invitation = self
                if self._work is not None:
                    self._work(self._member)
            except BaseException as error:
                self.error = error
            finally:
                _this_thread.invitation = None

    def withdraw(self) -> None:
        """Wait for the helper if it has started, and keep it from starting otherwise."""
        with self._lock:
            self._work = None


class _Pool:
    def __init__(self) -> None:
        self.forget_threads()

    def forget_threads(self) -> None:
        self._invitations: queue.SimpleQueue[_Invitation] = queue.SimpleQueue()
        self._size = 0
        self._lock = threading.Lock()

    def invite(self, invitations: list[_Invitation]) -> None:
        with self._lock:
            while self._size < len(invitations):
                threading.Thread(target=self._serve, name="graftboost", daemon=True).start()
                self._size += 1
        for invitation in invitations:
            self._invitations.put(invitation)

    def _serve(self) -> None:
        while True:
            self._invitations.get().accept()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_threads)


def run_together(threads: int, work: Callable[[int], None], abandon: Callable[[], None]) -> None:
    """Call `work(0)` here, and `work(member)` on each further thread that is free in time.

    Any one call must be able to finish the whole job. When one raises, `abandon` is called and
    must make the others return.
    """
    if threads <= 1:
        work(0)
        return

    def work_or_abandon(member: int) -> None:
        try:
            work(member)
        except BaseException:
            abandon()
            raise

    invitations = [_Invitation(work_or_abandon, member) for member in range(1, threads)]
    try:
        _pool.invite(invitations)
        work(0)
        for invitation in invitations:
            invitation.withdraw()
    except BaseException:  # Even after Ctrl-C during that wait, no helper may outlive the job.
        abandon()
        for invitation in invitations:
            invitation.is_abandoned = True
        for invitation in invitations:
            invitation.withdraw()
        raise
    for invitation in invitations:
        if invitation.error is not None:
            raise invitation.error


def leave_if_abandoned() -> None:
    """Raise on a helper whose caller has given the job up. A long wait must call this."""
    invitation = getattr(_this_thread, "invitation", None)
    if invitation is not None and invitation.is_abandoned:
        raise CancelledError


def map_tasks(threads: int, task: Callable[[int], Result], count: int) -> list[Result]:
    """Return `[task(0), ..., task(count - 1)]`, computed on up to `threads` threads."""
    if min(threads, count) <= 1:
        return [task(index) for index in range(count)]
    members = min(threads, count)
    # Each begins with the same stretch at every call, so that data stays in one core's cache.
    bounds = [count * member // members for member in range(members + 1)]
    stretches = [collections.deque(range(*pair)) for pair in itertools.pairwise(bounds)]
    results: dict[int, Result] = {}

    def work(member: int) -> None:
        for owner in (*range(member, members), *range(member)):
            take = stretches[owner].popleft if owner == member else stretches[owner].pop
            while stretches[owner]:
                try:
                    index = take()
                except IndexError:
                    break
                results[index] = task(index)

    def abandon() -> None:
        for stretch in stretches:
            stretch.clear()

    run_together(members, work, abandon)
    return [results[index] for index in range(count)]


def map_ranges(
    threads: int,
    task: Callable[[int, int], Result],
    length: int,
    smallest: int,
    largest: int = 1 << 22,
) -> list[Result]:
    """Call `task(start, stop)` on consecutive ranges that cover `length`.

    `smallest` is the size that repays waking a thread. `largest` bounds memory and the wait for
    Ctrl-C. The ranges depend on `threads`, so floats must not be summed across them.
    """
    wanted = min(length // max(1, smallest), threads * _TASKS_PER_THREAD if threads > 1 else 1)
    count = max(1, wanted, -(-length // max(1, largest)))
    if count == 1:
        return [task(0, length)]
    return map_tasks(
        threads, lambda index: task(length * index // count, length * (index + 1) // count), count
    )
