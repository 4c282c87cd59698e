"""The contract of an evaluation metric."""

import abc
from typing import Any, ClassVar

from graftboost.core.arrays import Array
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.data.targets import Targets
from graftboost.core.errors import DataError, ParameterError


class Metric(abc.ABC):
    """A score for predictions. It must declare `higher_is_better`: early stopping never guesses."""

    higher_is_better: ClassVar[bool]

    # The parameter that a name such as "error@0.7" sets.
    suffix_parameter: ClassVar[str | None] = None

    @abc.abstractmethod
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        """Score values of the objective's `inverse_link`: (rows,) or (rows, outputs)."""

    @classmethod
    def parse_suffix(cls, suffix: str) -> dict[str, Any]:
        """Return the parameters that the end of a name, such as "@0.7" or "-", stands for."""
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
        """Turn the mean loss into the score."""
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
