"""Sharing phases of tasks among threads that stay inside compiled code.

Going back to Python between phases costs about 100 microseconds, more than a small node's whole
split. So threads claim tasks from a board, and whoever finishes a phase's last task posts the next
phase. Nobody waits for a thread to arrive, only for tasks already claimed.
"""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_swap,
    spin_hint,
    yield_core,
)
from graftboost.core.compute.jit import bookkeeping

NO_TASK = -1

# Each on a cache line of its own. The ticket holds the task count and, below it, the next task.
_TICKET, _UNFINISHED, _CLOSED = 8, 24, 40
_SPINS_BEFORE_YIELD = 200


def new_board() -> Array:
    """Return a board on which one task, numbered 0, is posted."""
    board = np.zeros(56, np.int64)
    board[_TICKET] = 1 << 32
    board[_UNFINISHED] = 1
    return board


def abandon(board: Array) -> None:
    """From Python: make all members return after their current task."""
    board[_CLOSED] = 1


@bookkeeping
def claim(board: Array) -> int:
    """Wait for a task and return its number, or NO_TASK once the board is closed."""
    spins = 0
    while not atomic_load(board, _CLOSED):
        ticket = atomic_load(board, _TICKET)
        if ticket & 0xFFFFFFFF < ticket >> 32:
            ticket = atomic_add(board, _TICKET, 1)
            if ticket & 0xFFFFFFFF < ticket >> 32:
                return int(ticket & 0xFFFFFFFF)
        elif spins < _SPINS_BEFORE_YIELD:
            spins += 1
            spin_hint()
        else:  # The thread that is awaited may need this very core.
            yield_core()
    return NO_TASK


@bookkeeping
def finish(board: Array) -> bool:
    """Report a task done. Return whether it was the last, so that the caller must post or close."""
    return bool(atomic_add(board, _UNFINISHED, -1) == 1)


@bookkeeping
def post(board: Array, tasks: int) -> None:
    """Offer the next phase's tasks or, with none, close the board."""
    atomic_swap(board, _UNFINISHED, tasks)
    atomic_swap(board, _TICKET, tasks << 32)
    if tasks == 0:
        atomic_swap(board, _CLOSED, 1)
