"""Regression on the signed square root of the label, which tames a long tail."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost import StepLimits, Targets, shardwise
from graftboost.extend import Array, CompiledObjective, GradientRequest
from graftboost.kernels import device_ready, read_only
from graftboost.objectives.asymmetric import Quantile
from graftboost.objectives.regression import SquaredError
from graftboost.objectives.robust import AbsoluteError, AbsolutePercentageError, Fair


def signed_root(values: Array) -> Array:
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))


def signed_square(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values * np.abs(values))


def _roots(targets: Targets) -> Targets:
    def build() -> Targets:
        return attrs.evolve(targets, optional_label=read_only(signed_root(targets.label)))

    return targets.derived(_roots, None, build)


class OnRoots(CompiledObjective):
    """Fits another `loss` to the labels' roots, and squares its predictions."""

    loss: Any

    @property
    def default_metric(self) -> str:
        return str(self.loss.default_metric)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        self.loss.check_targets(targets)

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return int(self.loss.num_outputs(targets))

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return np.asarray(self.loss.intercept(_roots(targets)))

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        limits: StepLimits = self.loss.step_limits(_roots(targets))
        return limits

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        self.loss.write_pairs(attrs.evolve(request, targets=_roots(request.targets)))

    def implied_parameters(self) -> Mapping[str, Any]:
        return dict(self.loss.implied_parameters())

    def link(self, value: Array) -> Array:
        return signed_root(value)

    def inverse_link(self, margin: Array) -> Array:
        return signed_square(self.loss.inverse_link(margin))


@attrs.frozen(kw_only=True)
class RootSquaredError(OnRoots):
    """`reg:squarederror` on the label's signed square root; predicts the square."""

    loss: SquaredError = SquaredError()


@attrs.frozen(kw_only=True)
class RootAbsoluteError(OnRoots):
    """`reg:absoluteerror` on the label's signed square root; predicts the square."""

    loss: AbsoluteError = AbsoluteError()


@attrs.frozen(kw_only=True)
class RootQuantile(OnRoots):
    """`reg:quantileerror` on the label's signed square root; predicts the square."""

    loss: Quantile


@attrs.frozen(kw_only=True)
class RootFair(OnRoots):
    """`reg:fair` on the label's signed square root; predicts the square."""

    loss: Fair = Fair()


@attrs.frozen(kw_only=True)
class RootAbsolutePercentageError(OnRoots):
    """`reg:mape` on the label's signed square root; predicts the square."""

    loss: AbsolutePercentageError = AbsolutePercentageError()
