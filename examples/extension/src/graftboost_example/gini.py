"""The normalised Gini coefficient."""

import attrs
import numpy as np

import graftboost as gb


@attrs.frozen
class Gini(gb.Metric):
    """How well predictions order the labels: 1 is perfectly, and 0 no better than chance."""

    higher_is_better = True

    def evaluate(self, prediction, targets):
        if prediction.ndim != 1 or targets.label.ndim != 1:
            raise gb.DataError("It takes one prediction and one label for each row.")
        weight = np.ones(targets.num_rows) if targets.weight is None else targets.weight
        label = targets.label[weight > 0]
        if label.min() == label.max():
            raise gb.DataError("It is undefined when all labels are the same.")
        excess = weight * (targets.label - targets.mean(targets.label))
        return _area(prediction, excess, weight) / _area(targets.label, excess, weight)


def _area(order, excess, weight):
    """Return the area between the Lorenz curve and its diagonal, but for a constant factor."""
    _, tie = np.unique(order, return_inverse=True)
    mass = np.bincount(tie, weight)
    middle_rank = np.cumsum(mass) - mass / 2
    return float(np.sum(middle_rank[tie] * excess))
