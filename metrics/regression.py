"""Metrics for real-valued labels."""

import math

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.contracts.metric import MeanMetric
from graftboost.core.data.targets import Targets


@attrs.frozen
class RootMeanSquaredError(MeanMetric):
    """The root of the mean squared error."""

    def losses(self, prediction: Array, targets: Targets) -> Array:
        return np.square(prediction - targets.label)

    def finish(self, mean: float) -> float:
        return math.sqrt(mean)
