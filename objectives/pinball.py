"""The pinball loss without smoothing, which the absolute error and quantiles share.

As in LightGBM, a tree is grown on the signs of the residuals. Each leaf is then set to the quantile
of its rows' residuals, which the updater `refit` finds from the loss's slopes.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import parameter, shardwise
from graftboost.extend import Array, ElementwiseObjective, GradientRequest, Slopes
from graftboost.kernels import Constants, device_ready, inlined
from graftboost.objectives.residuals import typical_residuals


def smoothing_parameter() -> Any:
    return parameter(
        True,
        "Round the loss's corner. Otherwise, as in LightGBM, trees are grown on the residuals' "
        "signs, and each leaf is set to its best value.",
    )


@inlined
def _pinball(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    below, at, above, floor = constants
    slope = below if margin < label else above if margin > label else at
    return (slope if floor < 0 else slope / max(floor, abs(label))), 1.0


@attrs.frozen
class Pinball(ElementwiseObjective):
    """`slopes` has, for each output, the loss's slope below the label, at it and above it.

    Unless `floor` is negative, they are divided by the greater of it and the label's size.
    """

    slopes: Sequence[tuple[float, float, float]]
    floor: float = -1.0

    derivatives = staticmethod(_pinball)

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        return [(*own, self.floor) for own in self.slopes]

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        super().write_pairs(request)
        sizes = typical_residuals(request.margin, request.targets, request.context.threads)
        margin, label = np.asarray(request.margin, np.float64), request.targets.label
        label = np.broadcast_to(label.reshape(len(margin), -1), margin.shape)
        request.slopes[:] = [
            self._slopes_of(label[:, output] - margin[:, output], label[:, output], own, size or 1)
            for output, (own, size) in enumerate(zip(self.slopes, sizes, strict=True))
        ]

    def _slopes_of(
        self, residual: Array, label: Array, slopes: tuple[float, float, float], size: float
    ) -> Slopes:
        """The slopes are scaled to the residuals' `size`, so that the search starts nearby."""
        factors = 1.0 if self.floor < 0 else 1 / np.maximum(np.abs(label), self.floor)
        below, _, above = (np.asarray(slope * size * factors, np.float32) for slope in slopes)

        def at(shifts: Array) -> Array:
            return np.asarray(below * (shifts < residual) + above * (shifts > residual))

        return Slopes(at, None, is_penalised=False)
