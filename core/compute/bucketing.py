"""The kernel of `core/data/buckets.py`, kept apart so that importing that does not load numba."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel, unsigned

_ROWS_AT_ONCE = 256


@kernel
def number_rows(table: Array, edges: Array, values: Array, features: Array, numbers: Array) -> None:
    """Write each value's bucket number to the (rows, features) `numbers`, by binary search.

    `table` and `edges` are the fields of a `Buckets`. A block of rows takes each step of the search
    together, so that the core overlaps their loads; meanwhile `numbers` holds their positions.
    """
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows, found = values[first : first + _ROWS_AT_ONCE], numbers[first:]
        for column in range(len(features)):
            start = stop = zero = 0
            if features[column] < len(table):
                own = table[features[column]]
                start, stop, zero = own[0], own[1], own[2]
            for row in range(len(rows)):
                found[row, column] = 0
            span = stop - start + 1
            while span > 1:
                half = span // 2
                probes = edges[start + half - 1 :]
                for row in range(len(rows)):
                    place = np.int32(found[row, column])
                    found[row, column] = place + half * (
                        probes[unsigned(place)] <= rows[row, column]
                    )
                span -= half
            for row in range(len(rows)):
                value, number = rows[row, column], found[row, column] - (zero - start + 1)
                found[row, column] = number if start < stop and abs(value) < np.inf else value
