"""Losses that grow linearly with large errors, so that outliers count for little."""

import abc
import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, ElementwiseObjective, GradientRequest
from graftboost.kernels import Constants, device_ready, inlined, mean_over_rows, read_only
from graftboost.objectives.pinball import Pinball, smoothing_parameter
from graftboost.objectives.residuals import (
    constant_margin,
    label_quantiles,
    typical_residuals,
)

# A Newton step on a residual of z slopes is 1 + z² times too long, so at the default eta of 0.3 it
# lands further off than it began once z passes 2.4.
_SPREAD_OUT_IN_SLOPES = 2.4
# For normal errors the typical residual is about the median one. Far above that, outliers set it.
_SPREAD_OUT_IN_MEDIANS = 2.4
_SMOOTHING_IN_MEDIANS = 0.25
# With a smaller slope, rows with tiny residuals get nearly all the hessian, and stall their leaf.
_LEAST_SLOPE_IN_RESIDUALS = 0.04
# Large labels make the percentage error so flat that no split would reach the least gain.
_LEAST_MEAN_SLOPE = 0.01


def _starting_margin(targets: Targets) -> Array:
    """Return the rows' `base_margin`, or else each column's median."""
    if targets.base_margin is not None and targets.base_margin.shape == targets.label.shape:
        return targets.base_margin.reshape(targets.num_rows, -1)
    return constant_margin(label_quantiles(targets, 0.5), targets)


def _spread(targets: Targets) -> Array:
    """Return each column's typical residual from the start."""
    return targets.derived(
        _spread, None, lambda: typical_residuals(_starting_margin(targets), targets)
    )


def _smoothing_limits(targets: Targets) -> Array:
    """Return how far each column's loss may be smoothed: without limit, unless it has outliers."""

    def build() -> Array:
        start = _starting_margin(targets)
        sizes = np.abs(targets.label.reshape(start.shape) - start.astype(np.float64))
        medians = label_quantiles(attrs.evolve(targets, optional_label=sizes), 0.5)
        is_spread_out = (medians > 0) & (_spread(targets) > _SPREAD_OUT_IN_MEDIANS * medians)
        return np.where(is_spread_out, _SMOOTHING_IN_MEDIANS * medians, np.inf)

    return targets.derived(_smoothing_limits, None, build)


@inlined
def _absolute_error(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    residual, (size, smoothing) = margin - label, constants
    norm = math.sqrt(smoothing * smoothing + residual * residual)
    hessian = size / norm if norm > 0 else 1.0
    return residual * hessian, hessian


@attrs.frozen(kw_only=True)
class AbsoluteError(ElementwiseObjective):
    """The absolute error, smoothed over each round's typical residual; aims at the median.

    Where far-off labels inflate that residual, all other rows would fall in the smooth part and be
    fitted as by squared error. There the smoothing is limited by the labels' median deviation.

    The typical residual is the squared mean of √|residual|. If around the labels' median it is over
    2.4 times their median deviation, training starts at the median, and smooths over at most a
    quarter of the deviation.
    """

    smooth_loss: bool = smoothing_parameter()

    default_metric = "mae"
    derivatives = staticmethod(_absolute_error)

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        sizes = typical_residuals(request.margin, request.targets, request.context.threads)
        return list(zip(sizes, np.minimum(sizes, _smoothing_limits(request.targets)), strict=True))

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        if self.smooth_loss:
            super().write_pairs(request)
        else:
            Pinball([(-1.0, 0.0, 1.0)] * len(request.pairs)).write_pairs(request)

    def implied_parameters(self) -> Mapping[str, Any]:
        return {} if self.smooth_loss else {"refit_leaves": True}

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Return the mean, moved by one Newton step; or the median if there are outliers."""
        if not self.smooth_loss:
            return label_quantiles(targets, 0.5)
        margin = constant_margin(targets.mean(targets.label), targets)
        pairs = np.empty((*margin.shape[::-1], 2), np.float32)
        self.write_pairs(GradientRequest(margin, targets, pairs))
        gradient, hessian = map(targets.shard.total, pairs.T)
        start, spread_out = margin[0] - gradient / hessian, np.isfinite(_smoothing_limits(targets))
        return (
            np.where(spread_out, label_quantiles(targets, 0.5), start)
            if spread_out.any()
            else start
        )


@attrs.frozen(kw_only=True)
class AbsolutePercentageError(AbsoluteError):
    """The absolute error relative to the label, smoothed as `reg:absoluteerror` is."""

    mape_floor: float = parameter(
        0.0, "A label that is smaller in size counts as this large. LightGBM's is 1.", at_least=0
    )

    default_metric = "mape"

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()
        if not self.mape_floor:
            targets.require_labels(targets.label != 0, "other than 0, unless mape_floor is set")

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        if self.smooth_loss:
            super().write_pairs(attrs.evolve(request, targets=self._reweighted(request.targets)))
        else:
            scale = max(1.0, _LEAST_MEAN_SLOPE / self._mean_factor(request.targets))
            Pinball([(-scale, 0.0, scale)], self.mape_floor).write_pairs(request)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return label_quantiles(self._reweighted(targets), 0.5)

    def _reweighted(self, targets: Targets) -> Targets:
        """Divide the weights by the labels' sizes. Their sum is kept, for the penalties' sake."""

        def build() -> Targets:
            weight = self._factors(targets) / self._mean_factor(targets)
            weight *= 1 if targets.weight is None else targets.weight
            return attrs.evolve(targets, weight=read_only(weight.astype(np.float32)))

        return targets.derived("relative to the label", self.mape_floor, build)

    def _factors(self, targets: Targets) -> Array:
        return np.asarray(1 / np.maximum(np.abs(targets.label, dtype=np.float64), self.mape_floor))

    def _mean_factor(self, targets: Targets) -> float:
        def build() -> float:
            return float(targets.mean(self._factors(targets)).item())

        return targets.derived("mean of 1 / label", self.mape_floor, build)


class SlopedLoss(ElementwiseObjective):
    """A loss that is squared for errors below `slope`, and absolute above.

    Its true hessian vanishes for large errors, and Newton steps then overshoot without limit. Where
    the labels or the residuals are widely spread, a round therefore uses the bounding hessian,
    which cannot overshoot. That is small too, so both derivatives are scaled to a mean hessian of
    1: the minimum stays where it is, and `min_child_weight` and `lambda` do not stop all learning.
    A slope that is tiny beside the residuals is widened, until they have shrunk.

    The constants of `derivatives` are the slope, whether to use the bound, and the scale.
    """

    @property
    @abc.abstractmethod
    def slope(self) -> float:
        """The size of error at which the loss turns."""

    @property
    def adapts(self) -> bool:
        """Whether widely spread labels or residuals change the steps."""
        return True

    @staticmethod
    @abc.abstractmethod
    def bounding_hessian(margin: float, label: float, constants: Constants) -> float:
        """Return the curvature of the least parabola that touches the loss from above."""

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        margin, targets, threads = request.margin, request.targets, request.context.threads
        plain = [(self.slope, False, 1.0)] * len(request.pairs)
        if not self.adapts:
            return plain
        sizes = typical_residuals(margin, targets, threads)
        spread_out = self._are_spread_out(sizes, targets)
        if not spread_out.any():
            return plain
        least = np.minimum(_LEAST_SLOPE_IN_RESIDUALS * sizes, _smoothing_limits(targets))
        slopes = np.fmax(self.slope, least)
        scales = sizes / slopes  # As for the absolute error, which a widened loss nearly is
        if (keeps_slope := ~(self.slope < _LEAST_SLOPE_IN_RESIDUALS * sizes)).any():
            mean = mean_over_rows(self.bounding_hessian, margin, targets, (self.slope,), threads)
            scales = np.where(keeps_slope, np.where(spread_out, 1 / mean, 1), scales)
        return list(zip(slopes, spread_out, scales, strict=True))

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Return the guess, or the median where that lands far from the labels."""
        guess = self.guess_intercept(targets)
        if not self.adapts:
            return guess
        with np.errstate(all="ignore"):
            sizes = typical_residuals(constant_margin(guess, targets), targets)
        return np.where(self._are_spread_out(sizes, targets), label_quantiles(targets, 0.5), guess)

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        return targets.mean(targets.label)

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        """Only the true hessian needs limits."""
        trusted = _SPREAD_OUT_IN_SLOPES * self.slope
        if not self.adapts:
            return StepLimits(trusted)
        return StepLimits(np.where(self._are_spread_out(np.zeros(1), targets), np.inf, trusted))

    def _are_spread_out(self, sizes: Array, targets: Targets) -> Array:
        sizes = np.maximum(sizes, _spread(targets))
        return np.asarray(~(sizes <= _SPREAD_OUT_IN_SLOPES * self.slope))  # Also for NaN


def _slope_parameter() -> Any:
    line = "The size of error at which the loss turns from squared to absolute."
    return parameter(1.0, line, above=0, at_most=1e38)


def _adapting_parameter() -> Any:
    return parameter(
        True, "Lengthen the steps where errors are far above the slope. LightGBM does not."
    )


@inlined
def _pseudo_huber_bound(margin: float, label: float, constants: Constants) -> float:
    residual, slope = margin - label, constants[0]
    return slope / math.sqrt(slope * slope + residual * residual)


@inlined
def _pseudo_huber(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    _, is_spread_out, scale = constants
    bound = _pseudo_huber_bound(margin, label, constants)
    hessian = bound if is_spread_out else bound * bound * bound
    return (margin - label) * bound * scale, hessian * scale


@attrs.frozen(kw_only=True)
class PseudoHuber(SlopedLoss):
    """A smooth loss that is squared for errors below `huber_slope` and absolute above.

    Its hessian vanishes for large errors, so Newton steps overshoot. When the typical residual
    passes 2.4 slopes, either in the current round or around the labels' median (or their
    `base_margin`), training uses a hessian that bounds the loss from above, and scales both
    derivatives to a mean hessian of 1. A start that far off is replaced by the median. The minimum
    is the same, except that a slope below 4% of the typical residual is widened to that, within the
    limit on smoothing of `reg:absoluteerror`. Below 2.4 slopes the model is XGBoost's, within the
    step limits.
    """

    huber_slope: float = _slope_parameter()

    default_metric = "mphe"
    derivatives = staticmethod(_pseudo_huber)
    bounding_hessian = staticmethod(_pseudo_huber_bound)

    @property
    def slope(self) -> float:
        return self.huber_slope

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        """Return a Newton step from zero."""
        label = targets.label.astype(np.float64)
        bound = self.slope / np.sqrt(self.slope**2 + np.square(label))
        with np.errstate(all="ignore"):
            return np.asarray(targets.mean(label * bound) / targets.mean(bound * bound * bound))


@inlined
def _huber_bound(margin: float, label: float, constants: Constants) -> float:
    return constants[0] / max(constants[0], abs(margin - label))


@inlined
def _huber(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    _, is_spread_out, scale = constants
    bound = _huber_bound(margin, label, constants)
    return (margin - label) * bound * scale, (bound if is_spread_out else 1.0) * scale


@attrs.frozen(kw_only=True)
class Huber(SlopedLoss):
    """Half the squared error up to `huber_slope`, and a straight line beyond."""

    huber_slope: float = _slope_parameter()
    adaptive_steps: bool = _adapting_parameter()

    default_metric = "huber"
    derivatives = staticmethod(_huber)
    bounding_hessian = staticmethod(_huber_bound)

    @property
    def slope(self) -> float:
        return self.huber_slope

    @property
    def adapts(self) -> bool:
        return self.adaptive_steps

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return StepLimits()  # Both of its hessians bound the loss.


@inlined
def _fair_bound(margin: float, label: float, constants: Constants) -> float:
    return constants[0] / (constants[0] + abs(margin - label))


@inlined
def _fair(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    _, is_spread_out, scale = constants
    bound = _fair_bound(margin, label, constants)
    return (margin - label) * bound * scale, (bound if is_spread_out else bound * bound) * scale


@attrs.frozen(kw_only=True)
class Fair(SlopedLoss):
    """The loss c |error| - c² log(1 + |error| / c), where c is `fair_c`."""

    fair_c: float = _slope_parameter()
    adaptive_steps: bool = _adapting_parameter()

    default_metric = "fair"
    derivatives = staticmethod(_fair)
    bounding_hessian = staticmethod(_fair_bound)

    @property
    def slope(self) -> float:
        return self.fair_c

    @property
    def adapts(self) -> bool:
        return self.adaptive_steps
