"""SHAP values as the `shap` package's Explanation, which its plots take."""

import math
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError, blaming
from graftboost.core.base.extras import require_extra

require_extra("shap", "shap", "An Explanation")

import shap  # noqa: E402

from graftboost.estimators.queries import without_qid  # noqa: E402
from graftboost.plot.subjects import Subject, subject_of  # noqa: E402
from graftboost.plot.tables import Column, Table  # noqa: E402

__all__ = ["explanation"]

_SECONDS_PER_YEAR = 365.2425 * 86_400


def explanation(
    model: Any, X: Any, *, background: Any = None, base_margin: Any = None
) -> shap.Explanation:
    """Explain each row's margin by the user's own columns, in the order of training.

    The result's `values` are (rows, features), or (rows, features, outputs). Its `data` has numbers
    for shap to colour and place points by, a date being a year with a fraction. Its `display_data`
    has the categories' names and the dates for shap to print.

    Args:
        model: A Learner, any estimator, or a Booster of `graftboost.xgboost`.
        X: Rows in any form that the model predicts from.
        background: Rows whose values stand in for unknown features, which makes the values
            interventional. All are used, and the time grows with their number; 100 usually do.
        base_margin: As for `predict`. It goes into `base_values`.

    Example:
        >>> import graftboost as gb
        >>> from graftboost.integrations.shap import explanation
        >>> data = gb.Dataset([[1, 5], [2, 6], [3, 4]], [1, 2, 3], feature_names=["a", "b"])
        >>> explanation(gb.Learner.create().fit(data, 2), data).shape  # For shap.plots.beeswarm
        (3, 2)
    """
    subject = subject_of(model)
    table = _table(subject, X)
    rows = table.data
    if base_margin is not None:
        if rows.base_margin is not None:
            raise ParameterError("The rows have a base_margin already.")
        rows = rows.with_fields(base_margin=base_margin)
    options: dict[str, Any] = {"iteration_range": subject.rounds, "sparse": False}
    if background is not None:
        with blaming("background"):
            options["background"] = _table(subject, background).data
    values = subject.model.explain(rows, **options)
    has_outputs = values.ndim == 3
    features = range(subject.model.num_features)
    table = attrs.evolve(table, wide=table.wide | table.dates)  # float32 would shift a time.
    columns = [table.column(feature) for feature in features]
    is_numeric = all(column.categories is None and not column.is_date for column in columns)
    return shap.Explanation(
        np.moveaxis(values[..., :-1], -1, 1),
        base_values=values[..., -1],
        data=np.column_stack([_placed(it) for it in columns]),
        display_data=None if is_numeric else np.column_stack([_shown(it) for it in columns]),
        feature_names=[subject.name_of(feature) for feature in features],
        output_names=subject.output_names if has_outputs else None,
    )


def _table(subject: Subject, rows: Any) -> Table:
    is_ranker = subject.model.task == "ranking" and "qid" not in (subject.model.feature_names or ())
    return subject.table(without_qid(rows)[0] if is_ranker else rows)


def _placed(column: Column) -> Array:
    """Return a column's places on an axis. Each category gets a tick, which NaN would break."""
    if column.categories is not None:
        return np.nan_to_num(column.values, nan=-1)
    return _years(column.values) if column.is_date else column.values


def _shown(column: Column) -> Array:
    """Return a column's values as objects: names for categories, and else numbers."""
    if column.categories is not None:
        codes, places = np.unique(column.values, return_inverse=True)
        return np.array([str(column.name_of(code)) for code in codes], object)[places]
    if column.is_date:
        return np.array([_Date(year) for year in _years(column.values)], object)
    return column.values.astype(object)


def _years(seconds: Array) -> Array:
    return 1970 + seconds / _SECONDS_PER_YEAR


class _Date(float):
    """A year with a fraction, which prints as a date. As text, each would get a tick on an axis."""

    def __str__(self) -> str:
        if not math.isfinite(self):
            return "(missing)"
        moment = np.datetime64(round((self - 1970) * _SECONDS_PER_YEAR), "s")
        return str(np.datetime_as_string(moment, unit="auto"))
