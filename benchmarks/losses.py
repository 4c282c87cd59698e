"""Test losses from scikit-learn, so that no library scores itself."""

import numpy as np
from sklearn import metrics


def held_out_loss(objective, label, prediction, weight=None):
    """Return the RMSE of a regression, or the log loss of a classification."""
    prediction = np.asarray(prediction, np.float64)
    if objective == "reg:squarederror":
        return metrics.root_mean_squared_error(label, prediction, sample_weight=weight)
    if prediction.ndim == 2:
        prediction /= prediction.sum(axis=1, keepdims=True)
    return metrics.log_loss(label, prediction, sample_weight=weight)
