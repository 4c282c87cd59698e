"""Losses for any number of classes."""

from collections.abc import Sequence

import attrs
import numpy as np

from graftboost import DataError, StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, CompiledObjective, ElementwiseObjective, GradientRequest
from graftboost.kernels import Constants, device_ready, exp, inlined, kernel, run_by_rows
from graftboost.objectives.binary import (
    LIMITS_OF_LOG_ODDS,
    balancing_weights,
    intercept_parameter,
    logistic,
    weighted_log_odds,
)

_LEAST_HESSIAN = 1e-16
_FREQUENCY_OF_UNSEEN = 1e-6
_CLASSES_ALWAYS_COUNTED = 1000


@attrs.frozen(kw_only=True)
class Multiclass(CompiledObjective):
    """A loss with one output for each of the classes 0, 1, 2, ..."""

    num_class: int = parameter(
        0, "Classes; 0 counts them in the labels.", at_least=0, at_most=Targets.max_classes
    )

    default_metric = "mlogloss"

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.classes(self.num_class or targets.max_classes)

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return max(2, self.num_class or int(targets.shard.maximum(targets.label.max())) + 1)

    def can_continue(self, needed: int, present: int) -> bool:
        return needed <= present

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return LIMITS_OF_LOG_ODDS

    def _frequencies(self, targets: Targets) -> Array:
        classes, rows = self.num_outputs(targets), targets.shard.total_rows
        if not self.num_class and classes > max(_CLASSES_ALWAYS_COUNTED, rows):
            raise DataError(
                f"The label {classes - 1} would make {classes} classes of only {rows} rows. "
                "Number the classes 0, 1, 2, ..., or give num_class if there are that many."
            )
        return _class_shares(targets, classes)


def _class_shares(targets: Targets, classes: int) -> Array:
    def build() -> Array:
        weight = np.ones(targets.num_rows) if targets.weight is None else targets.weight
        mass = targets.shard.totals_by(targets.classes(classes), weight, classes)
        return np.asarray(mass / mass.sum())

    return targets.derived(_class_shares, classes, build)


@attrs.frozen(kw_only=True)
class Softprob(Multiclass):
    """Cross-entropy for class labels 0, 1, 2, ...; predicts each class's probability."""

    double_hessian: bool = parameter(
        True,
        "Double the hessian, as XGBoost does. Otherwise the factor is K / (K - 1) for K classes.",
    )

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        logs = np.log(self._frequencies(targets) + _FREQUENCY_OF_UNSEEN)
        return np.asarray(logs - logs.mean())

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        classes = len(request.pairs)
        factor = 2.0 if self.double_hessian else classes / max(1, classes - 1)
        inputs = (request.targets.label, request.targets.weight, factor)
        run_by_rows(_softmax_gradients, request, inputs, cost=4 * classes)

    def inverse_link(self, margin: Array) -> Array:
        powers = np.exp(margin - margin.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))


@attrs.frozen(kw_only=True)
class Softmax(Softprob):
    """The loss of `multi:softprob`; predicts the most probable class."""

    def predict(self, margin: Array) -> Array:
        keeps_order = type(self).inverse_link is Softprob.inverse_link
        scores = margin if keeps_order else self.inverse_link(margin)
        return np.asarray(scores.argmax(axis=1), np.float32)


@inlined
def _one_against_all(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    own_class, positive, negative = constants
    return logistic(margin, 1.0 if label == own_class else 0.0, (positive, negative))


@attrs.frozen(kw_only=True)
class OneVersusAll(Multiclass, ElementwiseObjective):
    """A logistic loss for each class against the rest; predicts each class's probability."""

    scale_pos_weight: float = parameter(1.0, "Extra weight of each output's own class.", at_least=0)
    is_unbalance: bool = parameter(
        False, "Raise the weight of the rarer side to the other's, before `scale_pos_weight`."
    )
    weighted_intercept: bool = intercept_parameter()
    normalise_probabilities: bool = parameter(
        True, "Divide each row's probabilities by their sum. LightGBM does not."
    )

    derivatives = staticmethod(_one_against_all)

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        classes = len(request.pairs)
        weights = self._weights(_class_shares(request.targets, classes))
        return list(zip(range(classes), *weights, strict=True))

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        shares = self._frequencies(targets)
        weights = self._weights(shares) if self.weighted_intercept else np.ones((2, 1))
        return weighted_log_odds(shares, *weights)

    def inverse_link(self, margin: Array) -> Array:
        logs = -np.logaddexp(0, -margin)
        if self.normalise_probabilities:
            powers = np.exp(logs - logs.max(axis=1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=1, keepdims=True))
        return np.asarray(np.exp(logs))

    def _weights(self, shares: Array) -> tuple[Array, Array]:
        ones = np.ones(len(shares))
        positive, negative = balancing_weights(shares) if self.is_unbalance else (ones, ones)
        return self.scale_pos_weight * positive, negative


@kernel
def _softmax_gradients(
    margin: Array,
    label: Array,
    weight: Array,
    factor: float,
    start: int,
    stop: int,
    powers: Array,
    pairs: Array,
) -> None:
    """`margin` is (rows, classes), `pairs` (classes, rows, 2), and `powers` (classes,) scratch."""
    for row in range(start, stop):
        margins = margin[row]
        largest = -np.inf
        for output in range(len(powers)):
            largest = max(largest, margins[output])
        # The costly steps have loops of their own, which are vectorised. A sum of floats is not.
        for output in range(len(powers)):
            powers[output] = exp(margins[output] - largest)
        total = 0.0
        for output in range(len(powers)):
            total += powers[output]
        for output in range(len(powers)):
            powers[output] /= total
        scale = weight[row] if len(weight) else 1.0
        for output in range(len(powers)):
            probability = powers[output]
            pairs[output, row, 0] = (probability - (output == label[row])) * scale
            # With a factor of 2, the diagonal bounds the whole Hessian matrix.
            hessian = factor * probability * (1 - probability)
            pairs[output, row, 1] = max(hessian, _LEAST_HESSIAN) * scale
