"""Predicting for a sparse matrix, in time and memory that follow its stored cells and the trees.

All keys start as those of an absent cell. Stored cells of features that the trees use overwrite
theirs, and put them back once their rows have been walked.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graftboost.boosters.predictor.packing import PackedTerms, PackedTrees
from graftboost.boosters.predictor.walking import LANES, key_of, walk_lanes
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.core.data.features import Features, SparseFeatures

_BUCKET_BITS = 22
_CELLS_PER_CALL = 50_000_000


class _Rows(NamedTuple):
    """Some rows of a CSR matrix, and the way from a column to its slots."""

    starts: Array  # (rows + 1,) into the next two
    columns: Array
    values: Array
    absent_keys: Array  # (slots,)
    # By `column >> shift`, one more than the first slot of any such column, or 0 if they have none.
    # The last entry stands for all further columns.
    first_slots: Array
    shift: int


def sparse_walker(
    trees: PackedTrees, features: Features
) -> tuple[Callable[..., None], Callable[[int, int], Any], int] | None:
    """For sparse features, return a kernel, a reader of its blocks, and the most rows for one."""
    if not isinstance(features, SparseFeatures):
        return None
    matrix = features.matrix
    absent_keys = trees.slot_missing_keys if np.isnan(features.absent) else trees.slot_zero_keys
    shift = max(0, int(trees.slot_features[-1]).bit_length() - _BUCKET_BITS)
    buckets, slots = np.unique(trees.slot_features >> shift, return_index=True)
    first_slots = np.zeros(buckets[-1] + 2, np.int32)
    first_slots[buckets] = slots + 1
    starts, columns, values = (
        read_only(np.ascontiguousarray(part))
        for part in (matrix.indptr, matrix.indices, matrix.data)
    )

    def read(start: int, stop: int) -> _Rows:
        return _Rows(starts[start : stop + 1], columns, values, absent_keys, first_slots, shift)

    return _walk_rows, read, max(LANES, _CELLS_PER_CALL * features.num_rows // max(1, len(values)))


@kernel
def _walk_rows(
    trees: PackedTrees,
    terms: PackedTerms | None,
    rows: _Rows,
    first_row: int,
    keys: Array,
    places: Array,
    margin: Array | None,
    leaves: Array | None,
) -> None:
    """`rows` begin at `first_row`; for the rest see `walk_lanes`."""
    count, slots = len(rows.starts) - 1, len(rows.absent_keys)
    for start in range(0, count, LANES):
        lanes = min(LANES, count - start)
        if start and slots * LANES > 8 * (rows.starts[start] - rows.starts[start - LANES]):
            _write_stored(trees, rows, start - LANES, LANES, True, keys)
        else:  # With few slots, a sweep is quicker than going over the last rows again.
            for slot in range(slots):
                absent_key, of_slot = rows.absent_keys[slot], keys[slot * LANES :]
                for lane in range(lanes):
                    of_slot[lane] = absent_key
        _write_stored(trees, rows, start, lanes, False, keys)
        walk_lanes(trees, terms, keys, places[:lanes], first_row + start, margin, leaves)


@subroutine
def _write_stored(
    trees: PackedTrees, rows: _Rows, start: int, lanes: int, erases: bool, keys: Array
) -> None:
    """Write the keys of the cells that some rows store, or else put absent keys in their place."""
    features, last_bucket = trees.slot_features, len(rows.first_slots) - 1
    for lane in range(lanes):
        first, stop = rows.starts[start + lane], rows.starts[start + lane + 1]
        for cell in range(unsigned(first), unsigned(stop)):
            column = rows.columns[cell]
            slot = rows.first_slots[unsigned(min(column >> rows.shift, last_bucket))] - 1
            while 0 <= slot < len(features) and features[slot] <= column:
                if features[slot] == column and erases:
                    keys[slot * LANES + lane] = rows.absent_keys[slot]
                elif features[slot] == column:
                    key = key_of(rows.values[cell], trees.slot_missing_keys[slot])
                    keys[slot * LANES + lane] = key or trees.slot_zero_keys[slot]
                slot += 1
