"""Quantile and expectile regression, with one output for each level."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import ParameterError, StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, CompiledObjective, ElementwiseObjective, GradientRequest
from graftboost.kernels import (
    Constants,
    device_ready,
    inlined,
    kernel,
    run_by_rows,
    sigmoid,
    softplus,
    tanh,
)
from graftboost.objectives.pinball import Pinball, smoothing_parameter
from graftboost.objectives.residuals import label_quantiles, typical_residuals

# The share of the typical residual over which the pinball loss's corner is rounded.
_SMOOTHING = 0.04
_LEAST_CURVATURE = 3e-4
_LEAST_GAP, _SMALL_GAP = 1e-6, 0.05


def _check_levels(name: str, levels: tuple[float, ...]) -> None:
    if not levels or list(levels) != sorted(levels):
        raise ParameterError(
            f"Parameter {name!r} must be one or more levels in ascending order; got {levels!r}."
        )


@inlined
def _smooth_pinball(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    level, size = constants
    if size == 0:
        return 0.0, 0.0
    position = (margin - label) / (_SMOOTHING * size)
    side = tanh(position)
    curvature = side / position if position != 0 else 1.0
    gradient = 0.5 * size * (side + 1.0 - 2.0 * level)
    return gradient, 0.5 / _SMOOTHING * max(curvature, _LEAST_CURVATURE)


@attrs.frozen(kw_only=True)
class Quantile(ElementwiseObjective):
    """The pinball loss, slightly smoothed; predicts quantiles, which never cross."""

    quantile_alpha: tuple[float, ...] = parameter(
        help="The quantile to predict, or several in ascending order.", at_least=0, at_most=1
    )
    sort_quantiles: bool = parameter(
        True,
        "Sort each row's predictions. Otherwise they may cross, and levels may come in any order.",
    )
    smooth_loss: bool = smoothing_parameter()

    default_metric = "quantile"
    derivatives = staticmethod(_smooth_pinball)

    def __attrs_post_init__(self) -> None:
        levels = self.quantile_alpha
        _check_levels("quantile_alpha", levels if self.sort_quantiles else tuple(sorted(levels)))

    @property
    def predicts_margins(self) -> bool:
        return not self.sort_quantiles and type(self) is Quantile

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return len(self.quantile_alpha)

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        sizes = typical_residuals(request.margin, request.targets, request.context.threads)
        return list(zip(self.quantile_alpha, sizes, strict=True))

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        if self.smooth_loss:
            super().write_pairs(request)
        else:
            slopes = [(-level, 1 - level, 1 - level) for level in self.quantile_alpha]
            Pinball(slopes).write_pairs(request)

    def implied_parameters(self) -> Mapping[str, Any]:
        return {} if self.smooth_loss else {"refit_leaves": True}

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return label_quantiles(targets, np.array(self.quantile_alpha))

    def inverse_link(self, margin: Array) -> Array:
        return np.sort(margin, axis=1) if margin.ndim == 2 and self.sort_quantiles else margin


@attrs.frozen(kw_only=True)
class Expectile(CompiledObjective):
    """Asymmetric squared error; predicts expectiles, which never cross.

    The first margin is the lowest expectile. The softplus of each other is the gap to the next.

    A gap is at least 1e-6. `base_score` takes an ascending value for each level. A single value is
    the start of the lowest, and each gap then starts at log 2. `monotone_constraints` bind the gaps
    too.
    """

    expectile_alpha: tuple[float, ...] = parameter(
        help="The expectile to predict, or several in ascending order.", at_least=0, at_most=1
    )

    default_metric = "expectile"

    def __attrs_post_init__(self) -> None:
        _check_levels("expectile_alpha", self.expectile_alpha)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return len(self.expectile_alpha)

    def cautions(self, given: Mapping[str, Any]) -> list[str]:
        if len(self.expectile_alpha) == 1 or "monotone_constraints" not in given:
            return []
        return [
            "With several expectiles, 'monotone_constraints' also binds the gaps between them. "
            "To avoid that, fit each expectile alone."
        ]

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        """Check every round: each margin moves all higher expectiles, so the steps add up."""
        if len(self.expectile_alpha) == 1:
            return StepLimits()
        # A small gap grows by the exponential of its margin, and a large one by the margin itself.
        short = np.full(len(self.expectile_alpha), max(1.0, _deviation(targets)))
        return StepLimits(trusted=0.0, short=np.append(np.inf, short[1:]))

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Start each level at the mean, moved by one Newton step."""
        mean = targets.mean(targets.label)
        residual, values = mean - targets.label, []
        for level in self.expectile_alpha:
            hessian = np.where(residual >= 0, 1 - level, level)
            values.append(mean - targets.mean(hessian * residual) / (targets.mean(hessian) or 1))
        return _margins_of(np.maximum.accumulate(values))

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        # float32, so that a sum of hessians reaches min_child_weight exactly when XGBoost's does.
        levels = np.array(self.expectile_alpha, np.float32)
        targets = request.targets
        inputs = (targets.label, targets.weight, levels, self._scales(targets))
        run_by_rows(_expectile_gradients, request, inputs, cost=4 * len(levels))

    def link(self, value: Array) -> Array:
        gaps = np.diff(value)
        if (gaps < 0).any():
            return np.full(len(value), np.nan)
        # A gap of zero has no gradient and would never open, so start it at a margin of 0.
        is_closed = (gaps == 0) & (np.diff(self.expectile_alpha) > 0)
        return np.where(np.append(False, is_closed), 0.0, _margins_of(value))

    def inverse_link(self, margin: Array) -> Array:
        if margin.ndim == 1:
            return margin
        steps = margin.astype(np.float64)
        steps[:, 1:] = _LEAST_GAP + np.logaddexp(0, steps[:, 1:])
        return steps.cumsum(axis=1).astype(margin.dtype)

    def _scales(self, targets: Targets) -> Array:
        """Return the factor on each margin's derivatives.

        A small gap's hessian is about its square, and `min_child_weight` would stop all splits. So
        where the labels leave only small gaps, derivatives are taken as for a gap of 1.
        """
        if len(self.expectile_alpha) == 1:
            return np.ones(1)
        gaps = 2 * np.diff(self.expectile_alpha) * _deviation(targets)
        is_small = (gaps > 0) & (gaps < _SMALL_GAP)
        return np.append(1.0, np.where(is_small, np.maximum(gaps, _LEAST_GAP) ** -2, 1.0))


def _deviation(targets: Targets) -> float:
    """Return the labels' standard deviation."""
    return targets.derived(
        _deviation,
        None,
        lambda: math.sqrt(targets.mean(np.square(targets.label - targets.mean(targets.label)))),
    )


def _margins_of(expectiles: Array) -> Array:
    gaps = np.maximum(np.diff(expectiles) - _LEAST_GAP, _LEAST_GAP)
    return np.append(expectiles[0], gaps + np.log(-np.expm1(-gaps)))


@kernel
def _expectile_gradients(
    margin: Array,
    label: Array,
    weight: Array,
    levels: Array,
    scales: Array,
    start: int,
    stop: int,
    residuals: Array,
    pairs: Array,
) -> None:
    """`margin` is (rows, levels), `pairs` (levels, rows, 2), and `residuals` (levels,) scratch."""
    for row in range(start, stop):
        residuals[0] = np.float64(margin[row, 0]) - label[row]
        for output in range(1, len(levels)):
            gap = _LEAST_GAP + softplus(np.float64(margin[row, output]))
            residuals[output] = residuals[output - 1] + gap
        scale = weight[row] if len(weight) else 1.0
        # A margin moves its own expectile and all higher ones.
        gradient = hessian = 0.0
        for output in range(len(levels) - 1, -1, -1):
            side = 1.0 - levels[output] if residuals[output] >= 0 else levels[output]
            gradient += side * residuals[output]
            hessian += side
            rate = sigmoid(np.float64(margin[row, output])) if output else 1.0
            pairs[output, row, 0] = gradient * rate * scales[output] * scale
            pairs[output, row, 1] = hessian * rate * rate * scales[output] * scale
