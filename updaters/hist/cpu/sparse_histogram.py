"""The inner loop of histogram building, over sparse (CSR) bins.

Each row of a chunk that has sparse bins gets a *cursor* into its sorted list. So the histogram can
be filled a strip of tiles at a time, each strip going on where the one before it stopped.
"""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import prefetch
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.core.compute.simd import add_pair, load_pair, vector_of
from graftboost.updaters.hist.cpu.histogram import halves
from graftboost.updaters.hist.cpu.split_test import first_at_least
from graftboost.updaters.hist.cpu.state import PREFETCH_DISTANCE, Buffers, Rows

_ROWS_PER_BISECTION = 16
_CURSORS_AHEAD = 8
_BINS_PER_LINE, _LINES_FETCHED = 16, 4


@subroutine
def set_cursors(rows: Rows, first_bin: int, count: int, buffers: Buffers) -> int:
    """Point a cursor at each chunk row's sparse bins from `first_bin` on. Return how many.

    If very few rows of the data have sparse bins, those are looked up in the chunk by binary
    search.
    """
    chunk, used = buffers.rows[:count], 0
    if 0 < len(rows.sparse_rows) * _ROWS_PER_BISECTION < count:
        for row in rows.sparse_rows:
            place = first_at_least(chunk, row)
            if place < count and chunk[place] == row:
                used += _set_cursor(rows, place, used, buffers)
    else:
        for place in range(count):
            prefetch(rows.sparse_starts, buffers.rows[place + PREFETCH_DISTANCE])
            used += _set_cursor(rows, place, used, buffers)
    cursors = buffers.cursors[:used]
    for index in range(used if first_bin else 0):
        _fetch_ahead(rows.sparse_bins, cursors, index)
        cursor = cursors[index]
        cursor.next += first_at_least(rows.sparse_bins[cursor.next : cursor.stop], first_bin)
    return used


@inlined
def _set_cursor(rows: Rows, place: int, index: int, buffers: Buffers) -> bool:
    row, cursor = buffers.rows[unsigned(place)], buffers.cursors[unsigned(index)]
    start, stop = rows.sparse_starts[row], rows.sparse_starts[row + 1]
    cursor.place, cursor.next, cursor.stop = place, start, stop
    return bool(start < stop)


@subroutine
def add_sparse_bins(
    sparse_bins: Array,
    cursors: Array,
    stop_bin: int,
    moves_on: bool,
    is_packed: bool,
    buffers: Buffers,
    histogram: Array,
) -> None:
    """Add each cursor's row to its sparse bins below `stop_bin`; with `moves_on`, advance it."""
    for index in range(len(cursors)):
        _fetch_ahead(sparse_bins, cursors, index)
        cursor = cursors[index]
        place, at, stop = unsigned(cursor.place), cursor.next, cursor.stop
        if is_packed:
            addend = vector_of(halves(buffers.packed[place]))
        else:
            addend = load_pair(buffers.pairs, place)
        while at < stop and signed(sparse_bins[unsigned(at)]) < stop_bin:
            add_pair(histogram, sparse_bins[unsigned(at)], addend)
            at += 1
        if moves_on:
            cursor.next = at


@inlined
def _fetch_ahead(sparse_bins: Array, cursors: Array, index: int) -> None:
    """Prefetch a later cursor's next cache lines. The processor follows a longer row by itself."""
    later = cursors[unsigned(min(index + _CURSORS_AHEAD, len(cursors) - 1))]
    for line in range(_LINES_FETCHED):
        prefetch(sparse_bins, min(later.next + line * _BINS_PER_LINE, later.stop - 1))
