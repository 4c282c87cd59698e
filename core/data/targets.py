"""All that a data set knows of its rows besides their features."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.data.numbers import as_float32, as_numbers, require
from graftboost.core.errors import DataError

MAX_CLASSES = 65_535


@attrs.frozen(eq=False, kw_only=True)
class Targets:
    """What objectives and metrics compare predictions with. Arrays are read-only and float32.

    `label` and `base_margin` are (rows,) for one column and (rows, columns) for more.
    """

    num_rows: int
    optional_label: Array | None = None
    weight: Array | None = None
    base_margin: Array | None = None

    @property
    def label(self) -> Array:
        """The labels; raises if the data set has none."""
        if self.optional_label is None:
            raise DataError("The Dataset has no label. Pass one, as in Dataset(X, y).")
        return self.optional_label

    @property
    def num_columns(self) -> int:
        """The number of labels in a row."""
        return 1 if self.label.ndim == 1 else int(self.label.shape[1])

    def unweighted(self) -> "Targets":
        """Return the same rows, all of weight 1."""
        return attrs.evolve(self, weight=None)

    def require_labels(self, condition: Array, expected: str) -> None:
        """Raise an error that shows the first label for which a condition is false."""
        require(condition, self.label, f"Labels must be {expected}")

    def classes(self, count: int) -> Array:
        """Return the labels as integers, or raise unless each is one of `count` classes."""
        label = self.label
        if label.ndim != 1:
            raise DataError(f"Class labels must be one column; their shape is {label.shape}.")
        is_class = (label >= 0) & (label < count) & (label == np.floor(label))
        self.require_labels(is_class, f"whole numbers from 0 to {count - 1} (see num_class)")
        return label.astype(np.intp)

    def mean(self, values: Array) -> Array:
        """Return the weighted mean over rows, in float64, of (rows,) or (rows, columns) values."""
        if self.weight is None:
            return np.asarray(values.mean(axis=0, dtype=np.float64))
        weight = self.weight.astype(np.float64)
        return np.asarray((values.T * weight).sum(axis=-1) / weight.sum())


def read_targets(
    rows: int, label: Any = None, weight: Any = None, base_margin: Any = None
) -> Targets:
    """Validate and copy a user's arrays."""
    weights = _read(weight, "weight", rows)
    if weights is not None:
        if weights.ndim != 1:
            raise DataError(f"weight must have one value per row; its shape is {weights.shape}.")
        require(weights >= 0, weights, "Weights must not be negative")
        if rows and not weights.any():
            raise DataError("All weights are zero.")
    return Targets(
        num_rows=rows,
        optional_label=_read(label, "label", rows),
        weight=weights,
        base_margin=_read(base_margin, "base_margin", rows),
    )


def _read(values: Any, name: str, rows: int) -> Array | None:
    if values is None:
        return None
    given = as_numbers(values, name)
    if given.ndim not in (1, 2) or 0 in given.shape[1:]:
        raise DataError(f"{name} must be (rows,) or (rows, columns); its shape is {given.shape}.")
    if len(given) != rows:
        raise DataError(f"The length of {name} is {len(given)}, but the data has {rows} rows.")
    array = as_float32(given, copy=True)
    require(
        np.isfinite(array), given, f"{name} must be finite (no NaN or infinity) and fit in float32"
    )
    return read_only(array.reshape(rows) if array.shape[1:] == (1,) else array)
