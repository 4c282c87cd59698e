"""Test losses from scikit-learn, so that no library scores itself."""

import numpy as np
from sklearn import metrics
from tables import QUERY_ROWS

QUANTILE = 0.9


def held_out_loss(objective, label, prediction, weight=None):
    """Return the RMSE, the pinball loss, the log loss, or a ranking's 1 - NDCG@10."""
    prediction = np.asarray(prediction, np.float64)
    if objective == "reg:squarederror":
        return metrics.root_mean_squared_error(label, prediction, sample_weight=weight)
    if objective == "reg:quantileerror":
        return metrics.mean_pinball_loss(label, prediction, alpha=QUANTILE)
    if objective.startswith("rank:"):
        gains, scores = (values.reshape(-1, QUERY_ROWS) for values in (2**label - 1, prediction))
        return 1 - metrics.ndcg_score(gains, scores, k=10)
    if prediction.ndim == 2:
        prediction /= prediction.sum(axis=1, keepdims=True)
    return metrics.log_loss(label, prediction, sample_weight=weight)
