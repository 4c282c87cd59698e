"""Adding up the gradients of a block of a node's rows by their entries.

Each row that has any gets a *cursor*, so that a histogram can be filled a few tiles at a time.
"""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import prefetch
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.core.compute.simd import add_pair, load_pair, vector_of
from graftboost.updaters.hist.cpu.histogram import halves
from graftboost.updaters.hist.cpu.sides import first_at_least
from graftboost.updaters.hist.cpu.state import PREFETCH_DISTANCE, Buffers, Rows

_ROWS_PER_BISECTION = 16
_CURSORS_AHEAD = 8
_ENTRIES_PER_LINE, _LINES_FETCHED = 16, 4


@subroutine
def set_cursors(rows: Rows, first_bin: int, count: int, buffers: Buffers) -> int:
    """Point at the listed rows' entries from `first_bin` on. Return the number of cursors."""
    block, used = buffers.rows[:count], 0
    if 0 < len(rows.with_entries) * _ROWS_PER_BISECTION < count:
        for row in rows.with_entries:
            place = first_at_least(block, row)
            if place < count and block[place] == row:
                used += _set_cursor(rows, place, used, buffers)
    else:
        for place in range(count):
            prefetch(rows.entry_starts, buffers.rows[place + PREFETCH_DISTANCE])
            used += _set_cursor(rows, place, used, buffers)
    cursors = buffers.cursors[:used]
    for index in range(used if first_bin else 0):
        _fetch_ahead(rows.entries, cursors, index)
        cursor = cursors[index]
        cursor.next += first_at_least(rows.entries[cursor.next : cursor.stop], first_bin)
    return used


@inlined
def _set_cursor(rows: Rows, place: int, index: int, buffers: Buffers) -> bool:
    row, cursor = buffers.rows[unsigned(place)], buffers.cursors[unsigned(index)]
    start, stop = rows.entry_starts[row], rows.entry_starts[row + 1]
    cursor.place, cursor.next, cursor.stop = place, start, stop
    return bool(start < stop)


@subroutine
def add_entries(
    entries: Array,
    cursors: Array,
    stop_bin: int,
    moves_on: bool,
    is_packed: bool,
    buffers: Buffers,
    histogram: Array,
) -> None:
    """Add the entries from each cursor up to `stop_bin`."""
    for index in range(len(cursors)):
        _fetch_ahead(entries, cursors, index)
        cursor = cursors[index]
        place, at, stop = unsigned(cursor.place), cursor.next, cursor.stop
        if is_packed:
            addend = vector_of(halves(buffers.packed[place]))
        else:
            addend = load_pair(buffers.pairs, place)
        while at < stop and signed(entries[unsigned(at)]) < stop_bin:
            add_pair(histogram, entries[unsigned(at)], addend)
            at += 1
        if moves_on:
            cursor.next = at


@inlined
def _fetch_ahead(entries: Array, cursors: Array, index: int) -> None:
    """Ask for a later cursor's next cache lines; the processor follows a longer row by itself."""
    later = cursors[unsigned(min(index + _CURSORS_AHEAD, len(cursors) - 1))]
    for line in range(_LINES_FETCHED):
        prefetch(entries, min(later.next + line * _ENTRIES_PER_LINE, later.stop - 1))
