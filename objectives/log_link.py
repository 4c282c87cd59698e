"""Losses whose margin is the logarithm of the prediction: Poisson, gamma and Tweedie."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import Objective, StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, ElementwiseObjective, GradientRequest
from graftboost.kernels import Constants, device_ready, exp, inlined

_MEAN_OF_ZEROS = 1e-6
_SMALL_MEAN = 0.05
# A move of 2 multiplies a prediction by 7, and a few moves of 16 would overflow it.
_LIMITS = StepLimits(trusted=2.0, longest=16.0)


class LogLink(Objective):
    """An objective that predicts exp(margin), or the largest finite number where that overflows."""

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return _LIMITS

    def link(self, value: Array) -> Array:
        return np.asarray(np.log(value))

    def inverse_link(self, margin: Array) -> Array:
        with np.errstate(over="ignore"):
            powers = np.exp(margin)
        return np.asarray(np.minimum(powers, np.finfo(powers.dtype).max))


class _LogMeanObjective(LogLink, ElementwiseObjective):
    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_labels(targets.label >= 0, "0 or more")

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        mean = targets.mean(targets.label)
        return self.link(np.where(mean > 0, mean, _MEAN_OF_ZEROS))


def _label_scales(targets: Targets) -> Array:
    """Return each label column's mean if its values are all tiny, and else 1.

    Hessians shrink with the labels, and `min_child_weight` would stop all splits. So derivatives
    are rescaled as for a mean of 1, which leaves the minimum where it is. Rare counts, which reach
    1, are not rescaled, and nor are rates that their weights turn into counts.
    """

    def build() -> Array:
        label, shard = targets.label.reshape(targets.num_rows, -1), targets.shard
        mean = targets.mean(label)
        exposure = 1.0 if targets.weight is None else max(1.0, float(shard.mean(targets.weight)))
        is_small = (shard.maximum(label.max(axis=0)) < 1) & (mean * exposure < _SMALL_MEAN)
        return np.where(is_small & (mean > 0), mean, 1.0)

    return targets.derived(_label_scales, None, build)


@inlined
def _poisson(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    (max_delta_step, scale), mean = constants, exp(margin)
    return (mean - label) * scale, mean * exp(max_delta_step) * scale


@attrs.frozen(kw_only=True)
class Poisson(_LogMeanObjective):
    """The Poisson likelihood, for counts or rates; predicts the mean.

    Labels that are all below 1, with a mean below 0.05, are taken to be on a small scale, unless
    the mean weight makes up for it. Derivatives are then scaled as for a mean of 1, so that
    `min_child_weight` and `lambda` do not stop all learning.
    """

    max_delta_step: float = parameter(
        0.7, "Limits a leaf's value, and multiplies hessians by its exponential.", at_least=0
    )

    default_metric = "poisson-nloglik"
    derivatives = staticmethod(_poisson)
    has_fixed_constants = True

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        return [(self.max_delta_step, 1 / scale) for scale in _label_scales(request.targets)]

    def implied_parameters(self) -> Mapping[str, Any]:
        return {"max_delta_step": self.max_delta_step}


@inlined
def _gamma(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    scale = constants[0] if label == 1.0 else 1.0
    ratio = label * exp(-margin)
    return (1.0 - ratio) * scale, ratio * scale


@attrs.frozen(kw_only=True)
class Gamma(_LogMeanObjective):
    """The gamma likelihood, for positive amounts; predicts the mean."""

    scale_pos_weight: float = parameter(1.0, "Extra weight of rows whose label is 1.", at_least=0)

    default_metric = "gamma-deviance"
    derivatives = staticmethod(_gamma)

    def constants(self) -> Constants:
        return (self.scale_pos_weight,)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_labels(targets.label > 0, "above 0")

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        if self.scale_pos_weight == 1:
            return super().intercept(targets)
        return Objective.intercept(self, targets)


@inlined
def _tweedie(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    power, scale = constants
    observed, expected = label * exp((1.0 - power) * margin), exp((2.0 - power) * margin)
    hessian = (2.0 - power) * expected + (power - 1.0) * observed
    return (expected - observed) * scale, hessian * scale


@attrs.frozen(kw_only=True)
class Tweedie(_LogMeanObjective):
    """The Tweedie likelihood, for amounts that are often zero; predicts the mean.

    Labels on a small scale are treated as under `count:poisson`.
    """

    tweedie_variance_power: float = parameter(
        1.5, "The variance grows as this power of the mean.", at_least=1, below=2
    )

    derivatives = staticmethod(_tweedie)
    has_fixed_constants = True

    @property
    def default_metric(self) -> str:
        return f"tweedie-nloglik@{self.tweedie_variance_power:.15g}"

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        power = self.tweedie_variance_power
        return [(power, scale ** (power - 2)) for scale in _label_scales(request.targets)]
