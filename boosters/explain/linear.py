"""Reading a linear model: each feature's share of a margin, and dumps."""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.booster import SparseRows
from graftboost.core.data.features import BLOCK_CELLS, Features, SparseFeatures
from graftboost.core.model.linear_model import LinearModel

_TERMS_PER_THREAD = 200_000


def terms(model: LinearModel, features: Features, threads: int, dtype: Any) -> Array:
    """Return each value times its coefficient, then the bias, as (rows, outputs, features + 1)."""
    result = np.empty((features.num_rows, *model.coefficients.T.shape), dtype)

    def fill(start: int, stop: int) -> None:
        _fill_terms(model, features, start, result[start:stop])

    smallest = _TERMS_PER_THREAD // model.coefficients.size
    map_ranges(threads, fill, features.num_rows, smallest, features.block_rows)
    return result


def sparse_terms(model: LinearModel, features: Features, dtype: Any) -> SparseRows:
    """Return those terms without their zeros. A sparse matrix costs only its stored values."""
    outputs, rows = model.num_outputs, features.num_rows
    stored = (
        features.num_stored if isinstance(features, SparseFeatures) else rows * model.num_features
    )
    step = max(1, BLOCK_CELLS * rows // max(1, (stored + rows) * outputs))

    def block(start: int) -> tuple[Array, Array, Array]:
        if isinstance(features, SparseFeatures):
            matrix = features.wide_matrix if model.is_wide else features.matrix
            return _stored_terms(model, matrix[start : start + step], dtype)
        values = np.empty((min(step, rows - start), outputs, model.num_features + 1), dtype)
        _fill_terms(model, features, start, values)
        return SparseRows.block_of(values, np.arange(model.num_features + 1))

    return SparseRows((stored + rows) * outputs, map(block, range(0, rows, step)))


def _fill_terms(model: LinearModel, features: Features, first_row: int, result: Array) -> None:
    read = features.read_wide if model.is_wide else features.read
    block, coefficients = read(slice(first_row, first_row + len(result))), model.coefficients.T
    result[..., -1] = coefficients[:, -1]
    result[..., :-1] = _products(block[:, None], coefficients[:, :-1], result.dtype)


def _stored_terms(model: LinearModel, matrix: Any, dtype: Any) -> tuple[Array, Array, Array]:
    rows, outputs, ends = matrix.shape[0], model.num_outputs, matrix.indptr[1:]
    # The bias is the coefficient of a last feature that is always 1.
    features = np.insert(matrix.indices.astype(np.int64), ends, model.num_features)
    values = _products(np.insert(matrix.data, ends, 1), model.coefficients[features].T, dtype)
    output, cell = np.nonzero((values != 0) | (features == model.num_features))
    row = np.repeat(np.arange(rows), np.diff(matrix.indptr) + 1)[cell] * outputs + output
    order = np.argsort(row, kind="stable")
    return values[output, cell][order], features[cell][order], np.bincount(row)


def _products(values: Array, coefficients: Array, dtype: Any) -> Array:
    """A missing value counts as zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        products: Array = np.multiply(
            np.where(np.isnan(values), 0, values), coefficients, dtype=dtype
        )
    return products


def describe(model: LinearModel, format: str) -> str:
    """List the biases, then the weights by feature and output, laid out as XGBoost does."""
    if format not in ("text", "json"):
        raise ParameterError(f"A linear model is dumped as 'text' or 'json'; got {format!r}.")
    numbers = [str(number) for number in model.coefficients.ravel()]
    weights, biases = numbers[: -model.num_outputs], numbers[-model.num_outputs :]
    if format == "text":
        return "\n".join(["bias:", *biases, "weight:", *weights, ""])
    return f'  {{ "bias": {_json_list(biases)},\n    "weight": {_json_list(weights)}\n  }}'


def _json_list(numbers: list[str]) -> str:
    return "[\n      " + ",\n      ".join(numbers) + "\n    ]"
