"""The vector predictor: for batches, it tests every split of a tree on 256 rows at once.

No row walks, so nothing is loaded by a row's own index until the leaf values. A test takes a few
instructions for as many rows as a SIMD register has bytes. That beats walking for trees of up to
256 leaves, however deep they are. As in QuickScorer (Lucchese et al., 2015), leaves are numbered
from left to right, and a row's leaf is the first that no split rules out.

Splits are tested in the order of their first leaves. Each row has a byte: its candidate leaf less
the current split's first leaf. A row that goes right must skip the left child's leaves, so its byte
is raised to their number. A row whose candidate is further right already has a higher byte. So has
a row that ended at an earlier leaf, since its byte has wrapped around.

vector_packing.py describes the byte columns that the tests read.
"""

from typing import Any

import numpy as np

from graftboost.boosters.predictor.packing import PackedTrees
from graftboost.boosters.predictor.vector_packing import (
    BINS_PER_BYTE,
    CATEGORICAL,
    MISSING_RIGHT,
    THRESHOLDS_PER_BYTE,
    VECTOR_ROWS,
    VectorTrees,
)
from graftboost.core.base.arrays import Array
from graftboost.core.bins.lookup import BinLookup, bin_column, new_scratch
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute import simd
from graftboost.core.compute.jit import inlined, kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.column_reader import ColumnReader
from graftboost.core.data.features import Features

# Rough costs for one row, in processor cycles. A test's is for a whole register of rows.
_TEST, _BINNING, _BYTE_COLUMN, _STEP, _CATEGORICAL_STEP, _ENCODING = 1.5, 15.0, 0.4, 2.5, 8.0, 2.5
_TESTS_PER_THREAD, _TESTS_PER_CALL = 10**7, 5 * 10**9


def is_faster(vectors: VectorTrees, trees: PackedTrees, rows: int) -> bool:
    """Whether the vector predictor should beat walking. Both give the same bits."""
    whole_rows = -(-rows // VECTOR_ROWS) * VECTOR_ROWS
    cost = whole_rows * (
        _TEST * len(vectors.tests) / simd.register_bytes()
        + _BYTE_COLUMN * len(vectors.column_kinds)
    )
    steps = trees.depths @ np.where(trees.has_categories, _CATEGORICAL_STEP, _STEP)
    saved = steps + _ENCODING * len(trees.variant_features) - _BINNING * len(vectors.input_features)
    return bool(cost < rows * saved)


def add_vectors(trees: VectorTrees, features: Features, margin: Array, threads: int) -> None:
    """Add the trees, one after another, to a (rows, outputs) margin."""
    reader = ColumnReader(features, trees.input_features)
    trees, rows = trees._replace(input_features=reader.places), features.num_rows

    def run(first_block: int, end_block: int) -> None:
        start, stop = first_block * VECTOR_ROWS, min(end_block * VECTOR_ROWS, rows)
        scratch = (
            *new_scratch(),
            _aligned_bytes(len(trees.column_kinds) * VECTOR_ROWS),
            _aligned_bytes(VECTOR_ROWS),
            np.zeros((margin.shape[1], VECTOR_ROWS), margin.dtype),
        )
        for first in range(
            start, stop, step := max(1, reader.block_rows // VECTOR_ROWS) * VECTOR_ROWS
        ):
            block = reader.read(first, min(first + step, stop))
            _add_blocks(trees, block, margin[first : first + len(block)], *scratch)

    tests = VECTOR_ROWS * (len(trees.tests) + 1)
    smallest, largest = (1 + limit // tests for limit in (_TESTS_PER_THREAD, _TESTS_PER_CALL))
    map_ranges(threads, run, -(-rows // VECTOR_ROWS), smallest, largest)


def _aligned_bytes(size: int) -> Array:
    """Return zeros that start at a cache line, since a load across two costs twice as much."""
    padded = np.zeros(size + 64, np.int8)
    return padded[-padded.ctypes.data % 64 :][:size]


@kernel
def _add_blocks(
    trees: VectorTrees,
    rows: Array,
    margin: Array,
    values: Array,
    bins: Array,
    columns: Array,
    leaves: Array,
    sums: Array,
) -> None:
    """Add to the margin of (rows, features) values. The other arguments are scratch."""
    lookup = trees.lookup
    for start in range(0, len(rows), VECTOR_ROWS):
        block, margins = rows[start : start + VECTOR_ROWS], margin[start : start + VECTOR_ROWS]
        for index in range(len(trees.input_features)):
            own = BinLookup(lookup.starts[index:], lookup.limits, lookup.policies[index:])
            bin_column(own, block[:, trees.input_features[index] :], 0, values, bins)
            for column in range(trees.column_starts[index], trees.column_starts[index + 1]):
                kind, first_bin = trees.column_kinds[column], trees.column_first_bins[column]
                _fill_column(kind, first_bin, bins, columns[column * VECTOR_ROWS :])
        for output in range(len(sums)):
            for row in range(len(margins)):
                sums[output, row] = margins[row, output]
        _add_trees(trees, columns, leaves, sums)
        for output in range(len(sums)):
            for row in range(len(margins)):
                margins[row, output] = sums[output, row]


@subroutine
def _fill_column(kind: int, first_bin: int, bins: Array, column: Array) -> None:
    """Fill a byte column from the rows' bin indices."""
    if kind == CATEGORICAL:
        for row in range(VECTOR_ROWS):
            bit = min(np.uint32(bins[row] - first_bin), np.uint32(BINS_PER_BYTE))
            column[row] = np.uint32(1 << bit) & 127
    else:
        if_missing = np.int32(127 if kind == MISSING_RIGHT else -128)
        for row in range(VECTOR_ROWS):
            reached: Any = min(max(np.int32(bins[row] - first_bin), 0), THRESHOLDS_PER_BYTE)
            column[row] = if_missing if bins[row] == MISSING_BIN else np.int32(reached - 128)


@subroutine
def _add_trees(trees: VectorTrees, columns: Array, leaves: Array, sums: Array) -> None:
    """Add all trees to the (outputs, VECTOR_ROWS) sums."""
    for tree in range(len(trees.leaf_starts)):
        tests = trees.tests[trees.test_starts[tree] : trees.test_starts[tree + 1]]
        if trees.has_categories[tree]:
            simd.store(leaves, 0, _find_leaves(tests, columns, True))
        else:
            simd.store(leaves, 0, _find_leaves(tests, columns, False))
        for output in range(trees.output_counts[tree]):
            values = trees.leaf_values[output][trees.leaf_starts[tree] :]
            own = sums[trees.first_outputs[tree] + output]
            for row in range(VECTOR_ROWS):
                own[row] += values[np.uint8(leaves[row])]


@inlined
def _find_leaves(tests: Array, columns: Array, has_masks: bool) -> Any:
    """Return a vector of each row's leaf. A numeric test's mask keeps all bits."""
    ahead = simd.zero_bytes()
    for index in range(len(tests)):
        test = tests[index]
        cells = simd.load_bytes(columns, unsigned(test.offset))
        goes_right = (cells & test.mask if has_masks else cells) > test.last_left
        ahead = simd.raise_where(goes_right, ahead, test.jump) - test.advance
    return ahead
