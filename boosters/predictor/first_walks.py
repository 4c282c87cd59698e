"""Walking the first few rows with NumPy, which is done before `walk_dense` could be compiled."""

import numpy as np

from graftboost.boosters.predictor.packing import PackedTrees, encode_numbers
from graftboost.boosters.predictor.walking import walk_dense
from graftboost.core.base.arrays import Array
from graftboost.core.compute.stand_in import StandIn

# Work is counted in steps of one row down one tree. The budget lasts about a second.
stand_in = StandIn(walk_dense, budget=32_000_000)
_LARGEST_JOB = 4_000_000  # All walks of a job are in memory at once.
_OVERHEAD_OF_A_LEVEL, _OVERHEAD_OF_A_TREE = 2000, 100  # In steps


def is_left_to_numpy(trees: PackedTrees, rows: int) -> bool:
    """Whether these rows are for `walk_with_numpy`, since the kernels are yet to be compiled."""
    return trees.terms is None and stand_in.takes(lambda: _work(trees, rows) <= _LARGEST_JOB)


def walk_with_numpy(
    trees: PackedTrees, block: Array, first_row: int, margin: Array | None, leaves: Array | None
) -> None:
    """Do as `walk_dense` does for trees without linear leaves, on all rows and trees at once."""
    stand_in.charge(_work(trees, len(block)))
    values = block[:, trees.variant_features]
    encoded = np.where(np.isnan(values), trees.variant_missing, encode_numbers(values))
    encoded = np.where(encoded == 0, trees.variant_zero, encoded)
    codes = np.where((values >= 0) & (values < 2**30), values, 2**30).astype(np.int64)
    rows, positions = np.arange(len(block))[:, None], np.tile(trees.roots, (len(block), 1))
    for _ in range(trees.depths.max()):
        variants = trees.nodes["variant"][positions]
        goes_right = encoded[rows, variants] > trees.nodes["last_left"][positions]
        if trees.has_categories.any():
            goes_right |= _is_listed(trees, positions, codes[rows, variants])
        positions = trees.nodes["children"][positions, goes_right.astype(np.intp)]

    own = slice(first_row, first_row + len(block))
    if leaves is not None:
        leaves[own] = positions - trees.roots
    if margin is not None:
        with np.errstate(all="ignore"):  # As in compiled code
            for ends, first, count in zip(
                positions.T, trees.first_outputs, trees.output_counts, strict=True
            ):
                margin[own, first : first + count] += trees.values[ends, :count]


def _work(trees: PackedTrees, rows: int) -> int:
    count, levels = len(trees.roots), int(trees.depths.max()) + 1
    cells = rows * len(trees.variant_features)
    return cells + (rows * count + _OVERHEAD_OF_A_LEVEL) * levels + _OVERHEAD_OF_A_TREE * count


def _is_listed(trees: PackedTrees, positions: Array, codes: Array) -> Array:
    word, stop = (
        trees.category_starts[positions] + codes // 32,
        trees.category_starts[1:][positions],
    )
    bits = trees.category_words[np.minimum(word, stop)] >> codes % 32
    return np.asarray((word < stop) & (bits & 1 == 1))
