"""Reading a linear model: each feature's share of a margin, and dumps."""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.features import Features
from graftboost.core.errors import ParameterError
from graftboost.core.linear_model import LinearModel

_TERMS_PER_THREAD = 200_000


def terms(model: LinearModel, features: Features, threads: int) -> Array:
    """Return each value times its coefficient, then the bias, as (rows, outputs, features + 1)."""
    coefficients = model.coefficients.T
    result = np.empty((features.num_rows, *coefficients.shape), np.float32)
    result[..., -1] = coefficients[:, -1]

    def fill(start: int, stop: int) -> None:
        block = features.read(slice(start, stop))
        values = np.where(np.isnan(block), np.float32(0), block)
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(values[:, None], coefficients[:, :-1], out=result[start:stop, :, :-1])

    smallest = _TERMS_PER_THREAD // coefficients.size
    map_ranges(threads, fill, features.num_rows, smallest, features.block_rows)
    return result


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
