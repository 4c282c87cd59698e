"""Areas under curves, which depend on the order of the predictions alone."""

import math

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.contracts.metric import Metric
from graftboost.core.data.targets import Targets
from graftboost.core.errors import DataError, warn
from graftboost.metrics.classification import binary_labels


@attrs.frozen
class AreaUnderRoc(Metric):
    """The area under the ROC curve. Classes count one against the rest, by their weight."""

    higher_is_better = True

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        weight = np.ones(targets.num_rows) if targets.weight is None else targets.weight
        scores = prediction.reshape(targets.num_rows, -1).T
        if prediction.shape == targets.label.shape:
            labels, shares = binary_labels(targets).reshape(targets.num_rows, -1).T, None
        elif prediction.ndim == 2:
            classes = targets.classes(len(scores))
            mass = np.bincount(classes, weight, len(scores))
            present = np.flatnonzero(mass)
            scores, labels, shares = scores[present], classes == present[:, None], mass[present]
        else:
            raise DataError(f"There is one prediction for {targets.num_columns} labels.")
        areas = [_roc_area(*column, weight) for column in zip(scores, labels, strict=True)]
        area = float(np.average(areas, weights=shares))
        if math.isnan(area):
            warn("The AUC is undefined, as the labels are all of one class.")
        return area


def _roc_area(score: Array, label: Array, weight: Array) -> float:
    order = np.argsort(score)[::-1]
    ends_of_ties = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)
    label, weight = label[order].astype(np.float64), weight[order]
    true = np.append(0, np.cumsum(label * weight)[ends_of_ties])
    false = np.append(0, np.cumsum((1 - label) * weight)[ends_of_ties])
    whole = true[-1] * false[-1]
    return float(np.trapezoid(true, false) / whole) if whole > 0 else math.nan
