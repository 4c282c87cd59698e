"""The checks of X and y that scikit-learn's tools count on. A Dataset makes all the others."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.data.feature_input import is_frame
from graftboost.core.data.frames import require_fixed_order
from graftboost.core.learner.row_reader import as_records


def checked_features(X: Any, width: int | None = None, estimator: object = None) -> Any:
    """Return a frame as it is, and anything else as a matrix: of that `width`, for predicting.

    Records, too, are returned as they are for predicting.
    """
    if is_frame(X) or (width is not None and (as_records(X) is not None or _is_matrix(X, width))):
        return X
    try:
        matrix = check_array(
            X,
            accept_sparse=True,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=int(width is None),
        )
    except (TypeError, ValueError) as error:
        raise (DataTypeError if isinstance(error, TypeError) else DataError)(error) from None
    if width not in (None, matrix.shape[1]):
        raise DataError(
            f"X has {matrix.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{width} features as input."
        )
    return X if np.ma.isMaskedArray(X) else matrix


def _is_matrix(X: Any, width: int) -> bool:
    """Whether `check_array`, which takes longer than predicting a row, would return X as it is."""
    is_plain = type(X) is np.ndarray or type(X).__name__ in ("csr_array", "csr_matrix")
    return is_plain and X.shape[1:] == (width,) and X.dtype.kind in "biuf"


def checked_labels(y: Any, estimator: Any) -> Any:
    """Require labels. A single-output estimator flattens (rows, 1) and warns, as is usual."""
    if y is None:
        name = type(estimator).__name__
        raise DataError(f"{name} requires y to be passed, but the target y is None.")
    if hasattr(y, "tocsr"):
        return y.toarray()
    if hasattr(y, "collect_schema") and hasattr(y, "collect"):
        require_fixed_order(y, "y")
        y = y.collect()
    y = y if hasattr(y, "shape") else np.asarray(y)
    if y.shape[1:] == (1,) and not estimator.__sklearn_tags__().target_tags.multi_output:
        return column_or_1d(y, warn=True)
    return y
