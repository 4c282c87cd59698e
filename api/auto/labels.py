"""Class labels of any type, and the probabilities of their classes."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.contracts.objective import Objective
from graftboost.core.data.identity import match_names
from graftboost.core.data.numbers import is_present, require
from graftboost.core.data.targets import MAX_CLASSES, Targets

_last_tried: tuple[Objective | None, tuple[int, ...], bool] = (None, (), False)


def read_labels(given: Any) -> Array:
    """Return labels as they are: (rows,), or (rows, columns) of 0 and 1 for several at once."""
    if given is None:
        raise DataError("Classification needs a label for each row.")
    labels = np.asarray(given)
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.ndim not in (1, 2):
        raise DataError(f"Class labels must be one column; their shape is {labels.shape}.")
    require(is_present(labels), labels, "Class labels must not be missing")
    if labels.ndim == 2:
        require(np.isin(labels, (0, 1)), labels, "Several columns of class labels must be 0 or 1")
    return labels


def classes_in(labels: Array) -> Array:
    """Return the sorted distinct labels."""
    if labels.ndim == 2:
        return np.array([0, 1], labels.dtype)
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise DataTypeError(f"Class labels must all be text, or all numbers: {error}") from None
    if len(classes) > MAX_CLASSES:
        raise DataError(f"There are {len(classes)} classes; the limit is {MAX_CLASSES}.")
    return classes


def class_numbers(labels: Array, classes: Array) -> Array:
    """Return each label's index among the classes."""
    given, known = labels.ravel().tolist(), classes.tolist()
    distinct = list(set(given))
    places = dict(zip(distinct, match_names(distinct, known).tolist(), strict=True))
    numbers = np.array([places[name] for name in given], np.intp).reshape(labels.shape)
    require(numbers >= 0, labels, f"Labels must be among the classes {known[:20]}")
    return numbers


def with_class_numbers(rows: Mapping[str, Any], classes: Array | None) -> dict[str, Any]:
    """Return a Dataset's arguments with numbers in place of class labels."""
    if classes is None or rows.get("label") is None:
        return dict(rows)
    return {**rows, "label": class_numbers(read_labels(rows["label"]), classes)}


def probabilities(objective: Objective, margin: Array) -> Array:
    """Turn margins into the probabilities of their outputs."""
    global _last_tried
    # Trying the objective takes longer than predicting a row, so the last answer is kept.
    tried, outputs, is_logit = _last_tried
    if tried is not objective or outputs != margin.shape[1:]:
        is_logit = _leaves_logits(objective, margin.shape[1:])
        _last_tried = objective, margin.shape[1:], is_logit
    if is_logit:
        margin = margin.astype(np.float64)
        total = np.logaddexp(margin, 0)
        if margin.ndim == 2 and has_output_per_class(objective):
            total = np.logaddexp.reduce(margin, axis=1, keepdims=True)
        return np.asarray(np.exp(margin - total), np.float32)
    return np.asarray(np.minimum(np.maximum(objective.inverse_link(margin), 0), 1))


def has_output_per_class(objective: Objective) -> bool:
    """Whether one column of labels gets several outputs."""
    return objective.num_outputs(_made_up(np.arange(3, dtype="f4"))) > 1


def _made_up(label: Array) -> Targets:
    """Return targets with which to try an objective. Any named field that it reads is 0."""
    fields: Mapping[str, Array] = defaultdict(lambda: np.zeros(len(label)))
    return Targets(num_rows=len(label), optional_label=label, fields=fields)


def _leaves_logits(objective: Objective, outputs: tuple[int, ...]) -> bool:
    """Whether the objective predicts logits, as binary:logitraw does, and not probabilities.

    Both kinds may have the identity link. Only for probabilities is a margin of 0 a perfect fit
    to the label 0, with a gradient of zero.
    """
    zero = np.zeros((1, *outputs), np.float32)
    if not np.array_equal(objective.inverse_link(zero - 2), zero - 2):
        return False
    label = np.zeros(1, np.float32) if has_output_per_class(objective) else zero
    return bool(objective.gradients(zero, _made_up(label))[0].any())
