"""To which side of a split a code, or a row, belongs."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, signed, unsigned
from graftboost.core.matrix.layout import NO_LANE
from graftboost.updaters.hist.grower.categories import has_bit


@inlined
def row_goes_left(
    rows: Any, row: int, column: Any, test: tuple[int, int, int], goes_right: Array
) -> bool:
    """Find a row's code wherever it is kept, and test it. `rows` has words, lanes and entries."""
    found = -1
    if column.has_entries:
        entries = rows.entries[rows.entry_starts[row] : rows.entry_starts[row + 1]]
        at = first_at_least(entries, signed(column.offset))
        found = entries[at] - column.offset if at < len(entries) else -1
    if column.lane != NO_LANE and not 0 <= found < column.size:
        lane = rows.lanes[column.lane]
        found = signed(rows.words[lane.panel, row, lane.word]) >> lane.shift & lane.mask
        found -= column.offset - lane.offset
    code = found if 0 <= found < column.size else column.usual_code
    return code_goes_left(code, test, goes_right)


@inlined
def split_test(node: Any, column: Any) -> tuple[int, int, int]:
    # The missing code is 0, so what a threshold sends left is one range of codes either way.
    return 1 - node.default_left, node.last_left_code, column.is_categorical


@inlined
def _is_in_range(code: int, test: tuple[int, int, int]) -> bool:
    return bool(unsigned(code - test[0]) < unsigned(test[1] - test[0] + 1))


@inlined
def code_goes_left(code: int, test: tuple[int, int, int], goes_right: Array) -> bool:
    return has_bit(goes_right, code) == 0 if test[2] else _is_in_range(code, test)


@inlined
def first_at_least(entries: Array, bin_index: int) -> int:
    """Bisect a row's entries, without branches."""
    place, span = 0, len(entries) + 1
    while span > 1:
        half = span // 2
        place += half * (entries[unsigned(place + half - 1)] < bin_index)
        span -= half
    return place
