"""The margins of a linear model.

Every kernel here starts from the bias and adds a row's products in float64, by rising feature. So
a margin has the same bits whether the data is held by row or by column, dense or sparse.
"""

import numpy as np

from graftboost.boosters.linear_centring import centred
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.compute.pool import map_ranges, map_tasks
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.linear_columns import Columns, linear_columns
from graftboost.core.model.linear_model import LinearModel

_PRODUCTS_PER_THREAD = 300_000
_PRODUCTS_PER_CALL = 1 << 27
# The totals of this many rows stay in the core's cache while the columns are read.
_BLOCK_ROWS = 8192


def add_by_row(model: LinearModel, features: Features, margin: Array, threads: int) -> None:
    """Add the model to a (rows, outputs) margin, copying a block of the data at most."""
    coefficients = _by_output(model)
    if isinstance(features, SparseFeatures):
        matrix = features.wide_matrix if model.is_wide else features.matrix

        def add(start: int, stop: int) -> None:
            starts = matrix.indptr[start : stop + 1].astype(np.int64)
            cells = slice(starts[0], starts[-1])
            indices = read_only(matrix.indices[cells])
            values = read_only(matrix.data[cells].astype(coefficients.dtype, copy=False))
            _add_sparse_rows(coefficients, starts - starts[0], indices, values, margin[start:stop])

        width, most_rows = 1 + matrix.nnz // max(1, len(margin)), len(margin)
    else:
        read = features.read_wide if model.is_wide else features.read

        def add(start: int, stop: int) -> None:
            _add_dense_rows(coefficients, read(slice(start, stop)), margin[start:stop])

        width, most_rows = features.num_columns, features.block_rows
    products = width * model.num_outputs
    largest = min(most_rows, _PRODUCTS_PER_CALL // products)
    map_ranges(threads, add, len(margin), _PRODUCTS_PER_THREAD // products, largest)


def add_in_training(model: LinearModel, data: Dataset, margin: Array, threads: int) -> None:
    """Do what `add_by_row` does, from the columns where that saves converting the data again."""
    if isinstance(data.features, SparseFeatures) or model.is_wide or centred(data) is not None:
        add_by_row(model, data.features, margin, threads)
        return
    coefficients, columns = _by_output(model), linear_columns(data, threads)
    if columns.is_dense:
        table = columns.values.reshape(model.num_features, len(margin))

        def add_rows(start: int, stop: int) -> None:
            totals = np.empty(_BLOCK_ROWS)
            _add_dense_columns(coefficients, table, start, totals, margin[start:stop])

        smallest = _PRODUCTS_PER_THREAD // coefficients.size
        map_ranges(
            threads, add_rows, len(margin), smallest, _PRODUCTS_PER_CALL // coefficients.size
        )
        return

    def add_output(output: int) -> None:
        _add_sparse_columns(coefficients, output, columns, np.empty(len(margin)), margin)

    is_large = len(columns.values) >= _PRODUCTS_PER_THREAD
    map_tasks(threads if is_large else 1, add_output, model.num_outputs)


def _by_output(model: LinearModel) -> Array:
    """Return the coefficients as the kernels take them: (outputs, features + 1)."""
    return read_only(np.ascontiguousarray(model.coefficients.T))


@inlined
def _product(value: float, coefficient: float) -> float:
    return float(np.float64(np.float32(0) if np.isnan(value) else value) * np.float64(coefficient))


@kernel
def _add_dense_rows(coefficients: Array, block: Array, margin: Array) -> None:
    """`block` is (rows, features) and `margin` (rows, outputs)."""
    last = len(block) - 1
    # Four rows at a time, as each addition must wait for the one before it in its row.
    for start in range(0, len(block), 4):
        first, second = block[start], block[min(start + 1, last)]
        third, fourth = block[min(start + 2, last)], block[min(start + 3, last)]
        for output in range(len(coefficients)):
            bias = np.float64(coefficients[output, -1])
            totals = (bias, bias, bias, bias)
            for feature in range(len(first)):
                coefficient = coefficients[output, feature]
                totals = (
                    totals[0] + _product(first[feature], coefficient),
                    totals[1] + _product(second[feature], coefficient),
                    totals[2] + _product(third[feature], coefficient),
                    totals[3] + _product(fourth[feature], coefficient),
                )
            for offset in range(min(4, len(block) - start)):
                margin[start + offset, output] += totals[offset]


@kernel
def _add_sparse_rows(
    coefficients: Array, starts: Array, features: Array, values: Array, margin: Array
) -> None:
    """`starts`, `features` and `values` are a CSR matrix; `margin` is (rows, outputs).

    `features` is int32 or int64, as SciPy chose: compiling for both is cheaper than converting.
    """
    for output in range(len(coefficients)):
        own = coefficients[output]
        for row in range(len(margin)):
            total = np.float64(own[-1])
            for cell in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                if not np.isnan(values[cell]):
                    total += np.float64(values[cell]) * own[unsigned(features[cell])]
            margin[row, output] += total


@kernel
def _add_dense_columns(
    coefficients: Array, table: Array, first_row: int, totals: Array, margin: Array
) -> None:
    """`table` is (features, all rows), and `margin` of the rows from `first_row` on."""
    for start in range(0, len(margin), len(totals)):
        margins = margin[start : start + len(totals)]
        for output in range(len(coefficients)):
            totals[: len(margins)] = coefficients[output, -1]
            for feature in range(len(table)):
                coefficient = np.float64(coefficients[output, feature])
                if coefficient != 0:
                    column = table[feature][first_row + start :]
                    for row in range(len(margins)):
                        totals[row] += column[row] * coefficient
            for row in range(len(margins)):
                margins[row, output] += totals[row]


@kernel
def _add_sparse_columns(
    coefficients: Array, output: int, columns: Columns, totals: Array, margin: Array
) -> None:
    """Add to one output of the (rows, outputs) margin; `totals` is (rows,) scratch."""
    _, starts, rows, values = columns
    totals[:] = coefficients[output, -1]
    for feature in range(len(starts) - 1):
        coefficient = np.float64(coefficients[output, feature])
        if coefficient != 0:
            for cell in range(unsigned(starts[feature]), unsigned(starts[feature + 1])):
                totals[rows[cell]] += values[cell] * coefficient
    for row in range(len(margin)):
        margin[row, output] += totals[row]
