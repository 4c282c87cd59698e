"""A work-stealing scheduler for threads that stay inside compiled code.

A job is a series of phases, each of numbered tasks that may run in parallel. Returning to Python
between phases costs about 100 microseconds, more than splitting a small node. So threads claim
tasks from a shared task queue, and the thread that finishes a phase's last task posts the next
phase. Each thread starts on its own range of the tasks, whose data is likely to be in its cache,
and then steals from the others' ranges. Threads wait only for tasks that have been claimed, never
for a thread that has not started.
"""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_swap,
    spin_hint,
    yield_core,
)
from graftboost.core.compute.jit import bookkeeping

NO_TASK = -1

# The queue is an int64 array of counters, spaced so that no two share a cache line:
# - the number of unfinished tasks in this phase;
# - whether the queue is closed;
# - the number of phases posted so far;
# - for each thread, its range of tasks: the end in the high 32 bits, the next task in the low 32.
_SPACING = 16
_UNFINISHED, _CLOSED, _PHASES_POSTED, _RANGES = range(_SPACING, 5 * _SPACING, _SPACING)
_SPINS_BEFORE_YIELD = 200


def new_task_queue(threads: int) -> Array:
    """Return a task queue for so many threads. It holds one task, numbered 0."""
    queue = np.zeros(_RANGES + threads * _SPACING, np.int64)
    queue[_RANGES] = 1 << 32
    queue[_UNFINISHED] = 1
    return queue


def abandon(queue: Array) -> None:
    """Close the queue from Python, so that all threads return after their current task."""
    queue[_CLOSED] = 1


@bookkeeping
def claim(queue: Array, thread: int) -> int:
    """Wait for a task and return its number, or NO_TASK once the queue is closed."""
    threads, seen, spins = (len(queue) - _RANGES) // _SPACING, -1, 0
    while not atomic_load(queue, _CLOSED):
        posted = atomic_load(queue, _PHASES_POSTED)
        if posted != seen:
            seen = posted
            for owner in range(thread, thread + threads):
                place = _RANGES + (owner - threads * (owner >= threads)) * _SPACING
                tasks = atomic_load(queue, place)
                if tasks & 0xFFFFFFFF < tasks >> 32:
                    tasks = atomic_add(queue, place, 1)
                    if tasks & 0xFFFFFFFF < tasks >> 32:
                        return int(tasks & 0xFFFFFFFF)
        elif spins < _SPINS_BEFORE_YIELD:
            spins += 1
            spin_hint()
        else:  # The thread that we are waiting for may need this core.
            yield_core()
    return NO_TASK


@bookkeeping
def finish(queue: Array) -> bool:
    """Report a task done. Return whether it was the phase's last; the caller must then `post`."""
    return bool(atomic_add(queue, _UNFINISHED, -1) == 1)


@bookkeeping
def post(queue: Array, tasks: int) -> None:
    """Start the next phase, dividing its tasks among the threads. Zero tasks close the queue."""
    atomic_swap(queue, _UNFINISHED, tasks)
    threads = (len(queue) - _RANGES) // _SPACING
    for thread in range(threads):
        start, stop = tasks * thread // threads, tasks * (thread + 1) // threads
        # Skip empty ranges: once the last task is out, others may finish it and post again.
        if start < stop:
            atomic_swap(queue, _RANGES + thread * _SPACING, stop << 32 | start)
    atomic_add(queue, _PHASES_POSTED, 1)
    if tasks == 0:
        atomic_swap(queue, _CLOSED, 1)
