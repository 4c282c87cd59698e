"""Predicting for a CSR matrix, in time and memory that depend on its stored cells and the trees.

The buffer of encoded values (see packing.py) starts as if all cells were absent. Stored cells of
the features that the trees use overwrite their entries, which are reset after the walk. An absent
cell is zero or missing, as `features.absent` says.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graftboost.boosters.predictor.packing import PackedTerms, PackedTrees
from graftboost.boosters.predictor.walking import BLOCK_ROWS, encode, walk_block
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.core.data.features import Features, SparseFeatures

_LOOKUP_BITS = 22
_CELLS_PER_CALL = 50_000_000


class CsrRows(NamedTuple):
    """Some rows of a CSR matrix, and a lookup table from columns to their variants."""

    starts: Array  # (rows + 1,) into the next two
    columns: Array
    values: Array
    variant_absent: Array  # (variants,) the encoding of an absent cell
    # Indexed by `column >> shift`: 1 + the first variant of those columns, or 0 if they have none.
    # The last entry stands for all further columns.
    first_variants: Array
    shift: int


def sparse_walker(
    trees: PackedTrees, features: Features
) -> tuple[Callable[..., None], Callable[[int, int], Any], int] | None:
    """For sparse features, return a kernel, a reader of its blocks, and the most rows for one."""
    if not isinstance(features, SparseFeatures):
        return None
    matrix = features.matrix
    variant_absent = trees.variant_missing if np.isnan(features.absent) else trees.variant_zero
    shift = max(0, int(trees.variant_features[-1]).bit_length() - _LOOKUP_BITS)
    entries, variants = np.unique(trees.variant_features >> shift, return_index=True)
    first_variants = np.zeros(entries[-1] + 2, np.int32)
    first_variants[entries] = variants + 1
    starts, columns, values = (
        read_only(np.ascontiguousarray(part))
        for part in (matrix.indptr, matrix.indices, matrix.data)
    )

    def read(start: int, stop: int) -> CsrRows:
        return CsrRows(
            starts[start : stop + 1], columns, values, variant_absent, first_variants, shift
        )

    return (
        walk_sparse,
        read,
        max(BLOCK_ROWS, _CELLS_PER_CALL * features.num_rows // max(1, len(values))),
    )


@kernel
def walk_sparse(
    trees: PackedTrees,
    terms: PackedTerms | None,
    rows: CsrRows,
    first_row: int,
    encoded: Array,
    positions: Array,
    margin: Array | None,
    leaves: Array | None,
) -> None:
    """`rows` begin at `first_row`; for the rest see `walk_block`."""
    count, variants = len(rows.starts) - 1, len(rows.variant_absent)
    for start in range(0, count, BLOCK_ROWS):
        size = min(BLOCK_ROWS, count - start)
        if start and variants * BLOCK_ROWS > 8 * (
            rows.starts[start] - rows.starts[start - BLOCK_ROWS]
        ):
            _write_stored(trees, rows, start - BLOCK_ROWS, BLOCK_ROWS, True, encoded)
        else:  # With few variants, resetting all is quicker than revisiting the last block.
            for variant in range(variants):
                absent, of_variant = rows.variant_absent[variant], encoded[variant * BLOCK_ROWS :]
                for row in range(size):
                    of_variant[row] = absent
        _write_stored(trees, rows, start, size, False, encoded)
        walk_block(trees, terms, encoded, positions[:size], first_row + start, margin, leaves)


@subroutine
def _write_stored(
    trees: PackedTrees, rows: CsrRows, start: int, size: int, erases: bool, encoded: Array
) -> None:
    """Encode the stored cells of `size` rows from `start` on, or with `erases`, reset them."""
    features, last_entry = trees.variant_features, len(rows.first_variants) - 1
    for row in range(size):
        first, stop = rows.starts[start + row], rows.starts[start + row + 1]
        for cell in range(unsigned(first), unsigned(stop)):
            column = rows.columns[cell]
            variant = rows.first_variants[unsigned(min(column >> rows.shift, last_entry))] - 1
            while 0 <= variant < len(features) and features[variant] <= column:
                if features[variant] == column and erases:
                    encoded[variant * BLOCK_ROWS + row] = rows.variant_absent[variant]
                elif features[variant] == column:
                    value = encode(rows.values[cell], trees.variant_missing[variant])
                    encoded[variant * BLOCK_ROWS + row] = value or trees.variant_zero[variant]
                variant += 1
