"""An objective whose formula is the negative log likelihood of a distribution."""

import abc
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost import parameter
from graftboost.extend import Array, PerWeight
from graftboost.objectives.formula.objective import FormulaObjective


@attrs.frozen(kw_only=True)
class DistributionObjective(FormulaObjective):
    """Predicts each row's distribution. `predict` returns its mean.

    `output_names` names its parameters, and `prediction` makes them of the margins. `loss` is the
    negative log density, with all its constants. `fisher` makes training independent of the unit.

    `distribution` and `mean` take `parameters` in order, or `named`, as arrays. A subclass may add
    `crps(label, *parameters)`, for each row's CRPS. Otherwise that is integrated from `ppf`, to
    three digits for a smooth density and fewer for counts.
    """

    shape_rate: float = parameter(
        1 / 3,
        "The factor on the steps of all parameters but the first. A scale that kept up with the "
        "training errors would be too small for new rows.",
        above=0,
        at_most=1,
    )

    default_metric = "log-score"

    @abc.abstractmethod
    def distribution(self, *parameters: Any, **named: Any) -> Any:
        """Return a frozen SciPy distribution, given an array for each parameter, in order."""

    def mean(self, *parameters: Any, **named: Any) -> Array:
        """Return the distributions' means. An override is quicker than SciPy for a few rows."""
        return np.asarray(self.distribution(*parameters).mean())

    def predict(self, margin: Array) -> Array:
        table = self.inverse_link(np.asarray(margin, np.float64)).reshape(-1, self.outputs)
        dtype = np.result_type(margin, np.float32)
        with np.errstate(over="ignore"):
            return np.asarray(np.minimum(self.mean(*table.T), np.finfo(dtype).max), dtype)

    def implied_parameters(self) -> Mapping[str, Any]:
        # The scale is learnt from the training errors, so it comes out too small if the location
        # overfits. That costs the log score far more than overfitting costs a mean's error.
        return {
            **super().implied_parameters(),
            "eta": 0.1,
            "max_depth": 4,
            "min_child_weight": PerWeight(20),
            "subsample": 0.7,
        }

    @property
    def _later_rate(self) -> float:
        return self.shape_rate
