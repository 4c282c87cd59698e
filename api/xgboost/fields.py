"""A DMatrix's labels, weights and groups.

Programs set these one at a time, so each is checked alone here, and all together on first use.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.features import is_rounded
from graftboost.core.data.numbers import as_float32, require
from graftboost.core.data.target_input import fields_of, read_groups, read_numbers
from graftboost.core.dataset import Dataset

BOUNDS = ("label_lower_bound", "label_upper_bound")
# The fields that a Dataset keeps as float64 where float32 would lose digits.
MARGIN_FIELDS = ("label", "base_margin", *BOUNDS)
FLOAT_FIELDS = ("label", "weight", "base_margin", *BOUNDS, "feature_weights")


def read_field(name: str, given: Any, rows: int) -> tuple[str, Array | None]:
    """Return the name under which a field is kept, and a copy of it. An empty one is None."""
    if name == "qid":
        starts = read_groups(len(given), given, None)
        return "group", np.diff(starts) if starts is not None and len(given) else None
    if name not in (*FLOAT_FIELDS, "group"):
        raise DataError(f"A DMatrix has no field {name!r}.")
    values = np.atleast_1d(read_numbers(given, name))
    if values.ndim > 2:
        raise DataError(
            f"Invalid shape {values.shape} for {name}, which has one or two dimensions."
        )
    if values.size == 0:
        return name, None
    if name == "group":
        require((values >= 0) & (values % 1 == 0), values, "group must hold whole sizes")
        return name, values.astype(np.int64).ravel()
    rounded = as_float32(values, copy=True)
    is_wide = name in MARGIN_FIELDS and is_rounded(values.ravel(), rounded.ravel())
    values = values.astype(np.float64, order="C") if is_wide else rounded
    if name in ("label", "base_margin"):
        values = _by_row(name, values, rows)
    elif values.size not in values.shape:
        raise DataError(f"Invalid shape {values.shape} for {name}, which must be one column.")
    else:
        values = values.ravel()
    if name not in BOUNDS:
        subject = "Label" if name == "label" else name
        rule = f"{subject} contains NaN, infinity or a value too large. It must be finite"
        require(np.isfinite(rounded).reshape(values.shape), values, rule)
    if name in ("weight", "feature_weights"):
        require(values >= 0, values, f"{name} must not be negative")
    return name, values


def fields_in(data: Dataset) -> dict[str, Array]:
    """Return a Dataset's fields as XGBoost keeps them: with groups, one weight for each."""
    fields = fields_of(data.targets)
    fields.pop("fields", None)  # Named fields have no setter, and stay in the Dataset.
    if "group" in fields and "weight" in fields:
        with contextlib.suppress(DataError):  # The weights differ within a query.
            fields["weight"] = as_float32(data.targets.queries()[1])
    if data.feature_weights is not None:
        fields["feature_weights"] = data.feature_weights
    return fields


def shared_with(data: Dataset, fields: Mapping[str, Array]) -> dict[str, Array]:
    """Return the fields with the Dataset's arrays in place of equal ones, to store each once."""
    copies = {name: it for name, it in fields_of(data.targets).items() if name != "group"}
    return {
        name: copy if (copy := copies.get(name)) is not None and copy.shape == own.shape else own
        for name, own in fields.items()
    }


def of_rows(fields: Mapping[str, Array], rows: Array) -> dict[str, Any]:
    """Return the fields of some rows, without groups."""
    spread = dict(fields)
    groups = spread.pop("group", None)
    if groups is not None and len(spread.get("weight", ())) == len(groups):
        spread["weight"] = np.repeat(spread["weight"], groups)
    return {
        name: values if name == "feature_weights" else values[rows]
        for name, values in spread.items()
    }


def _by_row(name: str, values: Array, rows: int) -> Array:
    """Reshape a flat list to (rows,) or (rows, columns)."""
    if rows and values.size % rows:
        raise DataError(f"Invalid size for {name}: {values.size} values for {rows} rows.")
    if rows and values.size in values.shape:
        return values.ravel() if values.size == rows else values.reshape(rows, -1)
    return values
