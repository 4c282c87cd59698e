"""The losses of quantiles and expectiles, averaged over their levels."""

import abc

import attrs
import numpy as np

from graftboost import DataError, MeanMetric, Targets, parameter, shardwise
from graftboost.extend import Array


class _AsymmetricMetric(MeanMetric):
    @abc.abstractmethod
    def levels(self) -> tuple[float, ...]:
        """Return the weight of errors below the label, for each output."""

    @abc.abstractmethod
    def size(self, error: Array) -> Array:
        """Return the loss before it is weighted by its side."""

    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        if prediction.size != len(self.levels()) * targets.label.size:
            raise DataError(
                f"It needs a prediction for each label at each of the levels {self.levels()}, but "
                f"the predictions have shape {prediction.shape} "
                f"and the labels {targets.label.shape}."
            )

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        rows, levels = targets.num_rows, np.array(self.levels())[:, None]
        error = prediction.reshape(rows, len(levels), -1) - targets.label.reshape(rows, 1, -1)
        losses = np.where(error < 0, levels, 1 - levels) * self.size(error)
        return np.asarray(losses.reshape(rows, -1))


@attrs.frozen(kw_only=True)
class QuantileLoss(_AsymmetricMetric):
    """The mean pinball loss."""

    quantile_alpha: tuple[float, ...] = parameter(
        help="The quantile that each output stands for.", at_least=0, at_most=1
    )

    def levels(self) -> tuple[float, ...]:
        return self.quantile_alpha

    def size(self, error: Array) -> Array:
        return np.abs(error)


@attrs.frozen(kw_only=True)
class ExpectileLoss(_AsymmetricMetric):
    """The mean asymmetric squared error."""

    expectile_alpha: tuple[float, ...] = parameter(
        help="The expectile that each output stands for.", at_least=0, at_most=1
    )

    def levels(self) -> tuple[float, ...]:
        return self.expectile_alpha

    def size(self, error: Array) -> Array:
        return np.square(error)
