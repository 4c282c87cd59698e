"""The metric."""

import attrs
import numpy as np

import graftboost as gb


@attrs.frozen
class CappedError(gb.Metric):
    """The mean absolute error, in which no row counts for more than a cap."""

    error_cap: float = gb.parameter(2.0, "The most that one row's error counts.", above=0)

    higher_is_better = False

    @gb.shardwise  # It combines rows through targets.mean alone, so each Dask worker can run it.
    def evaluate(self, prediction, targets):
        return float(targets.mean(np.minimum(abs(prediction - targets.label), self.error_cap)))
