"""Row partitioning: moving the rows of the nodes being split to their children.

Each split is first turned into a lookup table, `rows.sides`, that says for each value of the
column's feature group whether it goes left. Numeric splits, categorical splits and missing values
are then all one lookup. The partition is stable, so a node's rows stay in rising order.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.bits import count_bits, nonzero_bits
from graftboost.core.compute.intrinsics import clear, prefetch
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.matrix.layout import NO_GROUP
from graftboost.updaters.hist.cpu.group_copies import NOT_COPIED, copy_group
from graftboost.updaters.hist.cpu.masks import fill_row_set, mask_span, set_places, split_mask
from graftboost.updaters.hist.cpu.row_sets import copy_rows, list_row_set
from graftboost.updaters.hist.cpu.split_test import (
    bin_goes_left,
    first_at_least,
    row_goes_left,
    split_test,
)
from graftboost.updaters.hist.cpu.state import BEGIN, END, IS_MASK, PREFETCH_DISTANCE, Buffers, Rows
from graftboost.updaters.hist.grower.state import Grower

_VECTOR_ROWS = 8
# Bin indices are prefetched unless they are few enough to stay cached, or lie near one another.
_CACHED_BYTES, _NEAR_BYTES = 1 << 17, 4


@subroutine
def tabulate_sides(grower: Grower, rows: Rows) -> None:
    """For each node being split, write which values of its column's feature group go left.

    A sparse column has no group, so it gets a table of two values: 0 for the side of its default
    bin, and 1 for the other side. `densify_column` writes those values.
    """
    for place in range(grower.counts[0].splitting):
        index = grower.batch.splitting[place]
        node, goes_right = grower.nodes.records[index], grower.nodes.goes_right[index]
        column, sides = grower.columns[node.column], rows.sides[place]
        test = split_test(node, column)
        default_bin_goes_left = bin_goes_left(max(0, column.default_bin), test, goes_right)
        sides[0], sides[1] = default_bin_goes_left, not default_bin_goes_left
        if column.group != NO_GROUP:
            rows.group_uses[column.group] += node.rows
            group = rows.groups[column.group]
            # Values of a bundle's other columns mean this one's default.
            for value in range(group.size):
                sides[value] = default_bin_goes_left
            sides = sides[column.offset - group.offset :]
            for bin_index in range(column.size):
                sides[bin_index] = bin_goes_left(signed(bin_index), test, goes_right)
        for word in range(rows.side_bits.shape[1]):
            rows.side_bits[place, word] = nonzero_bits(simd.load(rows.sides[place], 32 * word))


@inlined
def _is_all_in_group(column: Any) -> bool:
    """Whether a column has a feature group, and no row has it among its sparse bins."""
    return bool(column.group != NO_GROUP and not column.has_sparse)


@bookkeeping
def partition_block(grower: Grower, rows: Rows, block: int, buffers: Buffers) -> None:
    """Partition one row block's rows, for all the nodes being split."""
    row_sets, spill, start = rows.row_sets[block], buffers.spill, rows.block_starts[block]
    lefts, rights = buffers.masks[0], buffers.masks[1]
    for place in range(grower.counts[0].splitting):
        index = grower.batch.splitting[place]
        node = grower.nodes.records[index]
        column = grower.columns[node.column]
        # The column's byte for each row from `first_row` on; empty if there is no such array.
        cells, first_row = buffers.group[:0], 0
        if column.group != NO_GROUP and rows.copy_places[column.group] != NOT_COPIED:
            cells = rows.copied_groups[rows.copy_places[column.group]]
        if not _is_all_in_group(column):
            is_dense = densify_column(grower, rows, block, place, cells, buffers.group)
            cells, first_row = buffers.group[: len(buffers.group) * is_dense], start
        for kind in range(2):
            row_set = row_sets[index, kind]
            left = row_sets[node.left, kind]
            right = row_sets[node.left + 1, kind]
            begin, end = signed(row_set[BEGIN]), signed(row_set[END])
            if row_set[IS_MASK] and len(cells):
                mask, members = rows.masks[mask_span(rows, block, row_set)], rows.side_bits[place]
                kept = split_mask(mask, cells[start - first_row :], members, lefts, rights)
                fill_row_set(rows, block, left, begin, begin + kept, lefts)
                fill_row_set(rows, block, right, begin + kept, end, rights)
            else:
                order, kept = rows.order[begin:end], 0
                if row_set[IS_MASK]:
                    list_row_set(rows, block, row_set, 0, spill[: end - begin])
                    copy_rows(spill, order)
                if begin < end:
                    kept = _split_list(grower, rows, place, cells, first_row, order, spill)
                    copy_rows(spill, order[kept:])
                left[BEGIN], left[END], left[IS_MASK] = begin, begin + kept, False
                right[BEGIN], right[END], right[IS_MASK] = begin + kept, end, False
            row_set[END], row_set[IS_MASK] = begin, False


@subroutine
def _split_list(
    grower: Grower, rows: Rows, place: int, cells: Array, first_row: int, order: Array, spill: Array
) -> int:
    """Move the rows that go left to the front of `order`, and the others to `spill`.

    Return how many go left.
    """
    index, sides = grower.batch.splitting[place], rows.sides[place]
    node = grower.nodes.records[index]
    column = grower.columns[node.column]
    if len(cells):
        return _divide(order, cells, first_row, 1, False, sides, spill)
    if not _is_all_in_group(column):
        return _divide_by_lookup(rows, order, node, column, grower.nodes.goes_right[index], spill)
    group, stride = rows.groups[column.group], 8 * rows.words.shape[2]
    cells = rows.flat_bytes[group.panel, 8 * group.word + group.shift // 8 :]
    return _divide(order, cells, 0, stride, group.mask > 0xFF, sides, spill)


@inlined
def _divide(
    order: Array,
    cells: Array,
    first_row: int,
    stride: int,
    is_wide: bool,
    sides: Array,
    spill: Array,
) -> int:
    """As `_split_list`, given that a row's value begins at `cells[(row - first_row) * stride]`.

    Eight rows at a time are looked up, and moved to both sides by two SIMD permutations.
    """
    kept, vectorised = 0, len(order) // _VECTOR_ROWS * _VECTOR_ROWS * simd.permutes_quickly()
    span, first = signed(order[-1] - order[0]) * stride, unsigned(first_row)
    is_scattered = len(cells) > _CACHED_BYTES and span > _NEAR_BYTES * len(order)
    fetched = vectorised if is_scattered else 0
    for place in range(min(PREFETCH_DISTANCE, fetched)):
        prefetch(cells, (order[unsigned(place)] - first) * unsigned(stride))
    for start in range(0, vectorised, _VECTOR_ROWS):
        lefts, ahead = 0, start + PREFETCH_DISTANCE
        if ahead < fetched:
            for place in range(_VECTOR_ROWS):
                prefetch(cells, (order[unsigned(ahead + place)] - first) * unsigned(stride))
        for place in range(_VECTOR_ROWS):
            row = order[unsigned(start + _VECTOR_ROWS - 1 - place)] - first
            lefts = 2 * lefts + sides[_value_at(cells, row * unsigned(stride), is_wide)]
        vector = simd.load(order, start)
        simd.store(order, kept, simd.permute(vector, set_places(lefts)))
        simd.store(spill, start - kept, simd.permute(vector, set_places(lefts ^ 0xFF)))
        kept += count_bits(lefts)
    for place in range(vectorised, len(order)):
        value = _value_at(cells, (order[unsigned(place)] - first) * unsigned(stride), is_wide)
        kept = _scatter(order, spill, place, kept, sides[value])
    return kept


@inlined
def _value_at(cells: Array, place: int, is_wide: bool) -> Any:
    high_byte = cells[place + unsigned(1)] if is_wide else unsigned(0)
    return unsigned(cells[place] | high_byte << unsigned(8))


@subroutine
def _divide_by_lookup(
    rows: Rows, order: Array, node: Any, column: Any, goes_right: Array, spill: Array
) -> int:
    """As `_split_list`, for a column that may have to be found among each row's sparse bins."""
    test, kept = split_test(node, column), 0
    for place in range(len(order)):
        if column.group != NO_GROUP:
            ahead = order[min(place + PREFETCH_DISTANCE // 2, len(order) - 1)]
            prefetch(rows.words[rows.groups[column.group].panel], ahead * rows.words.shape[2])
        goes_left = row_goes_left(rows, order[place], column, test, goes_right)
        kept = _scatter(order, spill, place, kept, goes_left)
    return kept


@inlined
def _scatter(order: Array, spill: Array, place: int, kept: int, goes_left: bool) -> int:
    """Write a row to both sides, so that there is no branch to mispredict; count it on one."""
    order[unsigned(kept)] = spill[unsigned(place - kept)] = order[unsigned(place)]
    return kept + goes_left


# Looking up one row's bin takes as long as reading 16 cells of the sparse index, and reading one
# cell as long as copying 64 rows.
_CELLS_PER_LOOKUP, _COPIED_PER_CELL = 16, 64


@subroutine
def densify_column(
    grower: Grower, rows: Rows, block: int, place: int, copy: Array, target: Array
) -> bool:
    """Give a split's sparse column a byte for each row of a block, in `target`.

    It can then be partitioned like a dense one. `copy` is the column-major copy of the column's
    feature group, or empty. Return False, and write nothing, if the node has so few rows in the
    block that looking each one up is quicker.
    """
    index, sparse_index = grower.batch.splitting[place], rows.sparse_index
    node, row_sets = grower.nodes.records[index], rows.row_sets[block, index]
    column, start = grower.columns[node.column], rows.block_starts[block]
    first = first_at_least(sparse_index.first_bins, signed(column.offset) + 1) - 1
    stop = first_at_least(sparse_index.first_bins, signed(column.offset + column.size))
    starts, size = sparse_index.starts[block], rows.block_starts[block + 1] - start
    present = signed(row_sets[0, END] - row_sets[0, BEGIN] + row_sets[1, END] - row_sets[1, BEGIN])
    is_gathered = column.group != NO_GROUP and len(copy) == 0
    effort = starts[stop] - starts[first] + (size if is_gathered else size // _COPIED_PER_CELL)
    if present * _CELLS_PER_LOOKUP < effort:
        return False
    if is_gathered:
        copy_group(rows.words, rows.groups[column.group], start, target[:size])
    elif len(copy):
        copy_rows(copy[start:], target[:size])
    else:
        clear(target[:size])
    test, goes_right = split_test(node, column), grower.nodes.goes_right[index]
    row_bits, default_bin_goes_left = sparse_index.row_bits[0], rows.sides[place, 0]
    for bucket in range(first, stop):
        first_index = signed(sparse_index.first_bins[bucket]) - column.offset
        for cell in sparse_index.cells[starts[bucket] : starts[bucket + 1]]:
            bin_index = first_index + (signed(cell) >> row_bits)
            row = signed(cell) & (1 << row_bits) - 1
            if not 0 <= bin_index < column.size:
                continue
            if column.group == NO_GROUP:
                target[unsigned(row)] = (
                    bin_goes_left(bin_index, test, goes_right) ^ default_bin_goes_left
                )
            else:
                target[unsigned(row)] = column.offset - rows.groups[column.group].offset + bin_index
    return True
