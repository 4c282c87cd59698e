"""The contract of an evaluation metric."""

import abc
from typing import Any, ClassVar

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.base.parameters import DefaultsForNewFields
from graftboost.core.contracts.placement import is_shardwise, shardwise, where_it_can_run
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import PluginError

# The name under which an objective's `loss_metric` is asked for and reported.
OWN_LOSS = "loss"


class Metric(DefaultsForNewFields, abc.ABC):
    """A score for predictions. It must declare `higher_is_better`: early stopping never guesses.

    Its methods take the `prediction`, and the `targets` to compare it with. A subclass may set
    these:

    - `scores_margins = True`: `evaluate` gets margins in place of predictions.
    - `is_logarithmic = True`: Another unit of the labels shifts the score, so the estimators do not
      judge gains by its size.
    - `suffix_parameter`: The parameter that the end of a name such as "name@0.7" sets.
    """

    higher_is_better: ClassVar[bool]

    # The parameter that a name such as "error@0.7" sets.
    suffix_parameter: ClassVar[str | None] = None

    # True to be given margins. Predictions round to their limits long before those do.
    scores_margins: ClassVar[bool] = False

    # True if another unit of the labels shifts the score, so that its size says nothing of what is
    # a small gain. Gains are then compared with 1.
    is_logarithmic: ClassVar[bool] = False

    @abc.abstractmethod
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        """Score values of the objective's `inverse_link`: (rows,) or (rows, outputs)."""

    def for_objective(self, objective: Any) -> "Metric":
        """Return the metric to score with, given the `objective` with all that it has learnt."""
        return self

    @classmethod
    def parse_suffix(cls, suffix: str) -> dict[str, Any]:
        """Return the parameters that a name's `suffix`, such as "@0.7" or "-", stands for."""
        if cls.suffix_parameter is None or not suffix.startswith("@"):
            raise ParameterError(f"The metric {cls.__name__} takes no suffix {suffix!r}.")
        return {cls.suffix_parameter: suffix[1:]}


class MeanMetric(Metric):
    """A function of the weighted mean of a loss per row, so that shards combine by their sums."""

    higher_is_better: ClassVar[bool] = False

    @abc.abstractmethod
    def losses(self, prediction: Array, targets: Targets) -> Array:
        """Return each row's loss, or (rows, outputs) losses. `prediction` is float64."""

    def finish(self, mean: float) -> float:
        """Turn the `mean` loss into the score."""
        return mean

    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        """Raise unless the predictions fit the labels: here, one for each."""
        if prediction.shape != targets.label.shape:
            raise DataError(
                f"The predictions have shape {prediction.shape}, "
                f"but the labels {targets.label.shape}."
            )

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        self.check_shapes(prediction, targets)
        losses = self.losses(prediction.astype("float64"), targets)
        return float(self.finish(float(targets.mean(losses).mean())))


def evaluate_metric(metric: Metric, prediction: Array, targets: Targets) -> float:
    """Score on each worker's shard if the metric allows it, and else on all rows."""
    method = metric.evaluate

    def score(rows: Targets, values: Array) -> float:
        result = method(values, rows)
        try:
            return float(result)
        except (TypeError, ValueError):
            raise PluginError(f"The score must be one number; got {result!r}.") from None

    if isinstance(metric, MeanMetric) and is_shardwise(method):
        return where_it_can_run(metric.losses, score, targets, prediction)
    return where_it_can_run(method, score, targets, prediction)
