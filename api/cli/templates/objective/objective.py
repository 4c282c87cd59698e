"""The objective. Its derivatives are compiled, and its scale is learnt and saved with the model."""

import attrs
import numpy as np

import graftboost as gb
from graftboost import extend, kernels


@attrs.frozen
class LogCosh(extend.ElementwiseObjective):
    """The loss scale² log cosh(error / scale): squared for small errors, and absolute for large."""

    error_scale: float = gb.parameter(1.0, "The scale before any is learnt.", above=0)

    default_metric = "mae"
    learnt = ("error_scale",)

    @staticmethod
    def derivatives(margin, label, constants):
        (scale,) = constants
        # The hessian is at most 1. With that bound, no step overshoots.
        return scale * kernels.tanh((margin - label) / scale), 1.0

    def constants(self):
        return (self.error_scale,)

    @gb.shardwise  # It combines rows through targets.mean alone, so each Dask worker can run it.
    def learn(self, margin, targets):
        typical_error = targets.mean(np.sqrt(np.abs(margin - targets.label))).mean() ** 2
        return {"error_scale": 2 * typical_error} if typical_error > 0 else {}

    @gb.shardwise
    def intercept(self, targets):
        return np.atleast_1d(targets.mean(targets.label))
