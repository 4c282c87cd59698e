"""Whether a bin, or a row, goes to the left of a split. The GPU's engine uses these too."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, signed, unsigned
from graftboost.core.matrix.layout import NO_GROUP
from graftboost.updaters.hist.grower.categories import has_bit


@inlined
def row_goes_left(
    rows: Any, row: int, column: Any, test: tuple[int, int, int], goes_right: Array
) -> bool:
    return bin_goes_left(bin_of_row(rows, row, column), test, goes_right)


@inlined
def bin_of_row(rows: Any, row: int, column: Any) -> Any:
    """Find a row's bin index in its sparse bins or its feature group.

    If it is stored in neither, it is the default bin. `rows` is a Rows or a DeviceBins.
    """
    found = -1
    if column.has_sparse:
        sparse_bins = rows.sparse_bins[rows.sparse_starts[row] : rows.sparse_starts[row + 1]]
        at = first_at_least(sparse_bins, signed(column.offset))
        found = sparse_bins[at] - column.offset if at < len(sparse_bins) else -1
    if column.group != NO_GROUP and not 0 <= found < column.size:
        group = rows.groups[column.group]
        found = signed(rows.words[group.panel, row, group.word]) >> group.shift & group.mask
        found -= column.offset - group.offset
    return found if 0 <= found < column.size else column.default_bin


@inlined
def split_test(node: Any, column: Any) -> tuple[int, int, int]:
    """Return a split as (first bin that goes left, last bin that goes left, is categorical).

    Missing values are in bin 0. So a numeric split sends one range of bins left, which begins at 0
    if missing values go left (`default_left`), and at 1 if they go right.
    """
    return 1 - node.default_left, node.last_left_bin, column.is_categorical


@inlined
def _is_in_range(bin_index: int, test: tuple[int, int, int]) -> bool:
    return bool(unsigned(bin_index - test[0]) < unsigned(test[1] - test[0] + 1))


@inlined
def bin_goes_left(bin_index: int, test: tuple[int, int, int], goes_right: Array) -> bool:
    """Apply a `split_test`. For a categorical split, `goes_right` has a bit for each bin."""
    return has_bit(goes_right, bin_index) == 0 if test[2] else _is_in_range(bin_index, test)


@inlined
def first_at_least(sparse_bins: Array, global_bin: int) -> int:
    """Return where the first item of at least that value is: a binary search without branches."""
    place, span = 0, len(sparse_bins) + 1
    while span > 1:
        half = span // 2
        place += half & (signed(sparse_bins[unsigned(place + half - 1)]) - signed(global_bin)) >> 63
        span -= half
    return place
