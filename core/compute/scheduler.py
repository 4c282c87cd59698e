"""Sharing phases of tasks among threads that stay inside compiled code.

Going back to Python between phases costs about 100 microseconds, more than a small node's whole
split. So threads claim tasks from a board, and whoever finishes a phase's last task posts the next
phase. Each begins with its own stretch of the tasks, whose data is likely to be in its cache, and
then helps with the others'. Nobody waits for a thread to arrive, only for tasks already claimed.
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

# Each on cache lines of its own. A member's ticket holds its last task's end and, below, its next.
_SPACING = 16
_UNFINISHED, _CLOSED, _POSTINGS, _TICKETS = range(_SPACING, 5 * _SPACING, _SPACING)
_SPINS_BEFORE_YIELD = 200


def new_board(members: int) -> Array:
    """Return a board on which one task, numbered 0, is posted."""
    board = np.zeros(_TICKETS + members * _SPACING, np.int64)
    board[_TICKETS] = 1 << 32
    board[_UNFINISHED] = 1
    return board


def abandon(board: Array) -> None:
    """From Python: make all members return after their current task."""
    board[_CLOSED] = 1


@bookkeeping
def claim(board: Array, member: int) -> int:
    """Wait for a task and return its number, or NO_TASK once the board is closed."""
    members, seen, spins = (len(board) - _TICKETS) // _SPACING, -1, 0
    while not atomic_load(board, _CLOSED):
        postings = atomic_load(board, _POSTINGS)
        if postings != seen:
            seen = postings
            for owner in range(member, member + members):
                place = _TICKETS + (owner - members * (owner >= members)) * _SPACING
                ticket = atomic_load(board, place)
                if ticket & 0xFFFFFFFF < ticket >> 32:
                    ticket = atomic_add(board, place, 1)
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
    members = (len(board) - _TICKETS) // _SPACING
    for member in range(members):
        start, stop = tasks * member // members, tasks * (member + 1) // members
        if start < stop:  # After the last such write, the next phase may already be posted.
            atomic_swap(board, _TICKETS + member * _SPACING, stop << 32 | start)
    atomic_add(board, _POSTINGS, 1)
    if tasks == 0:
        atomic_swap(board, _CLOSED, 1)
