"""Query ids for the rankers. As a column of X, they follow their rows through any splitter."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import _safe_indexing, indexable

from graftboost.core.base.errors import DataError
from graftboost.core.data.named_fields import flattened, nested
from graftboost.core.learner.row_reader import as_records

_COLUMN = "qid"


def without_qid(X: Any, qid: Any = None) -> tuple[Any, Any]:
    """Return the features alone, and each row's query from `qid` or from a column of that name."""
    if (records := as_records(X)) and all(isinstance(it, Mapping) for it in records):
        return [{key: it[key] for key in it if key != _COLUMN} for it in records], qid
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return X, qid
    if _COLUMN not in frame.columns:
        return frame.to_native(), qid
    if qid is not None:
        raise DataError("The queries are given twice: as the argument `qid` and as a column of X.")
    return frame.drop(_COLUMN).to_native(), frame.get_column(_COLUMN).to_native()


def gathered(rows: dict[str, Any]) -> dict[str, Any]:
    """Reorder a Dataset's arguments to make each query contiguous, in order of first appearance."""
    ids = np.asarray(rows["qid"])
    try:
        _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
    except TypeError:
        raise DataError("qid must be all numbers or all text, with none missing.") from None
    places = first[inverse]
    if ids.ndim != 1 or (np.diff(places) >= 0).all():
        return rows
    order = np.argsort(places, kind="stable")
    # Per-query weights are not reordered, nor is a field of wrong length, which Dataset reports.
    reordered = {
        name: _safe_indexing(indexable(values)[0], order)
        if np.shape(values)[:1] == ids.shape
        else values
        for name, values in flattened(rows).items()
    }
    return nested(reordered)
