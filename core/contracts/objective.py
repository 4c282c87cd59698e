"""The contract of a loss."""

import abc
import functools
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, as_floats
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError
from graftboost.core.base.keys import derive_key
from graftboost.core.contracts.line_search import descend
from graftboost.core.contracts.metric import Metric
from graftboost.core.contracts.placement import is_shardwise, shardwise, where_it_can_run
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.targets import Targets
from graftboost.core.model.snapshot import ObjectiveState


@attrs.frozen(eq=False)
class Slopes:
    """One output's gradients at any shift from a round's margin, for line search.

    `at` maps a shift of each row, float64 (rows,), to the unweighted float32 gradients there.
    `curvature` is the round's weighted hessians, or None if the rows' weights stand in for them.
    A Newton step beyond `longest_safe_step` may be far too long.
    """

    at: Callable[[Array], Array]
    curvature: Array | None
    longest_safe_step: float = 0.0


@attrs.frozen(eq=False)
class StepLimits:
    """How far one round may move a margin: each limit is one number, or one for each output.

    A move up to `trusted` is taken as it is, and one up to `longest` if the round lowers the loss.
    Otherwise the round is retried, with Newton steps of at most `short`.
    """

    trusted: float | Array = math.inf
    longest: float | Array = math.inf
    short: float | Array = attrs.Factory(lambda self: self.trusted / 2, takes_self=True)


_NO_LIMITS = StepLimits()
# Without step limits, an estimated intercept is kept if the minimum is within this distance of it,
# or within half of its size.
_NEAR = 8.0
_FLAT_SLOPE, _MOST_TRIALS = 1e-4, 120


class Objective(abc.ABC):
    """A loss. Only `gradients` and `default_metric` are required.

    Margins and predictions are (rows,) when the model has one output, else (rows, outputs).
    Margins and labels are float32, or float64 where they need the digits, in any mix.
    """

    # True if scaling all weights leaves the gradients as they are. Unset penalties, which otherwise
    # follow small weights, then keep their defaults.
    normalises_weights: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def default_metric(self) -> str:
            """The name of the metric to use if the user names none; a class attribute will do."""

    @abc.abstractmethod
    def gradients(self, margin: Array, targets: Targets) -> tuple[Array, Array]:
        """Return the loss's first and second derivatives by the margin, each in its shape.

        They are those of unweighted rows: the Learner multiplies them by the weights.
        """

    def loss_metric(self) -> Metric | None:
        """Return the metric that the name "loss" stands for, if this objective has one."""
        return None

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        """Return the limits of a round's moves, for a loss whose Newton steps can overshoot."""
        return _NO_LIMITS

    def implied_parameters(self) -> Mapping[str, Any]:
        """Return defaults for other components' parameters, which the user's values override."""
        return {}

    def cautions(self, given: Mapping[str, Any]) -> list[str]:
        """Return warnings about the user's other parameters that suit this loss badly."""
        return []

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        """Return how many margins a row has."""
        return targets.num_columns

    def can_continue(self, needed: int, present: int) -> bool:
        """Whether labels that need so many outputs can train a model that has so many."""
        return needed == present

    def check_targets(self, targets: Targets) -> None:  # noqa: B027
        """Raise a DataError for labels that the loss cannot take."""

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Return the margin to start from, one for each output.

        Here it is a Newton step from zero, or the best constant if that step lands far from it.
        """
        return sound_intercept(self, targets, newton_intercept(self, targets))

    def link(self, value: Array) -> Array:
        """Turn a user's `base_score` into a margin."""
        return value

    def inverse_link(self, margin: Array) -> Array:
        """Turn margins into the values that metrics score."""
        return margin

    def predict(self, margin: Array) -> Array:
        """Turn margins into what `Learner.predict` returns."""
        return self.inverse_link(margin)

    @property
    def predicts_margins(self) -> bool:
        """Whether `predict` changes nothing, so that a library without this loss can do it."""
        kind = type(self)
        return kind.inverse_link is Objective.inverse_link and kind.predict is Objective.predict


class DirectObjective(Objective):
    """An objective that applies weights itself and writes in place, which suits compiled loops."""

    @abc.abstractmethod
    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        """Fill float32 `pairs`, (outputs, rows, 2), with weighted gradients and hessians.

        `margin` is always (rows, outputs).
        """

    def gradients(self, margin: Array, targets: Targets) -> tuple[Array, Array]:
        table = np.array(as_floats(margin)).reshape(targets.num_rows, -1)
        pairs = np.empty((table.shape[1], len(table), 2), np.float32)
        self.write_gradients(table, targets.unweighted(), pairs, Context())
        gradient, hessian = pairs.T
        return gradient.reshape(np.shape(margin)), hessian.reshape(np.shape(margin))


class GuardedObjective(DirectObjective):
    """An objective that replaces unusable hessians, and has leaves refitted by a line search."""

    @abc.abstractmethod
    def write_guarded(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> list[Slopes | None]:
        """Do as `write_gradients` does, and return each output's Slopes, or None for no refit.

        The Slopes must keep a copy of `margin`, since the booster goes on to change it.
        """

    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        self.write_guarded(margin, targets, pairs, context)


class StatefulObjective(DirectObjective):
    """An objective that draws at random, or carries estimates from one round to the next.

    The instance itself still never changes. The Learner keeps the state in its snapshot, so it
    always belongs to the model, after an interrupt, early stopping or `restore` too.
    """

    @abc.abstractmethod
    def advance(
        self,
        margin: Array,
        targets: Targets,
        pairs: Array,
        context: Context,
        key: int,
        state: ObjectiveState,
    ) -> ObjectiveState:
        """Do as `write_gradients` does, and return the next state without changing this one.

        `key` is for the round's draws. `state` is empty at first. A booster may ask for gradients
        several times in a round: each call gets the same key and state, and the last result counts.
        """

    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        self.advance(margin, targets, pairs, context, self.key_of_round(context, 0), {})

    @staticmethod
    def key_of_round(context: Context, index: int) -> int:
        """Return the key that `advance` is given in that round."""
        return derive_key(context.seed, index, "objective")


def checked_pair(result: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return a gradient and a hessian in the margin's shape, or say what is wrong with them."""
    if not isinstance(result, tuple | list | np.ndarray) or len(result) != 2:
        raise DataError("gradients must return two arrays: the gradient and the hessian.")
    gradient, hessian = as_numbers(result[0], "The gradient"), as_numbers(result[1], "The hessian")
    for name, values in (("gradient", gradient), ("hessian", hessian)):
        if values.shape not in (shape, (*shape, 1)):
            raise DataError(f"The {name} has shape {values.shape}, but the margin {shape}.")
    return gradient.reshape(shape), hessian.reshape(shape)


def limits_of(objective: Objective, targets: Targets) -> StepLimits:
    """Return an objective's step limits, which are the same on every worker."""
    # The id comes first, so that two objectives are never compared: their fields may be arrays.
    method, key = objective.step_limits, (id(objective), objective)
    return targets.derived("step limits", key, lambda: where_it_can_run(method, method, targets))


def newton_intercept(objective: Objective, targets: Targets) -> Array:
    """Return XGBoost's estimate of each output's intercept: one Newton step from zero."""
    zeros = np.zeros(objective.num_outputs(targets))
    gradient, hessian = _derivatives_at(objective, targets, zeros)
    return np.asarray(-targets.mean(gradient) / np.maximum(targets.mean(hessian), 1e-12))


def sound_intercept(objective: Objective, targets: Targets, estimate: Array) -> Array:
    """Return each output's estimate, or its best constant if that is beyond a trusted step.

    Training converges from a near estimate as well, and then gives XGBoost's model. An estimate
    also stays if no constant is best, as when all times are censored.
    """
    intercept = np.array(estimate, np.float64, ndmin=1)
    reaches = np.resize(limits_of(objective, targets).trusted, len(intercept))
    reaches = np.where(reaches < np.inf, reaches, np.maximum(_NEAR, np.abs(intercept) / 2))

    def slopes_at(value: float, output: int) -> Array:
        values = np.where(np.arange(len(intercept)) == output, value, intercept)
        return _derivatives_at(objective, targets, values)[0][:, output]

    with np.errstate(all="ignore"):  # Far from the labels, a loss may overflow or be undefined.
        for output, (value, reach) in enumerate(zip(intercept, reaches, strict=True)):
            slopes = functools.partial(slopes_at, output=output)
            if not _has_minimum_near(slopes, targets, value, reach):
                best = _best_constant(slopes, targets)
                intercept[output] = best if math.isfinite(best) else value
    return intercept


def _derivatives_at(objective: Objective, targets: Targets, values: Array) -> list[Array]:
    """Return the (rows, outputs) gradients and hessians when all rows have the same margins."""
    table = np.tile(values.astype(targets.margin_dtype), (targets.num_rows, 1))
    margin = table[:, 0] if len(values) == 1 else table
    pair = checked_pair(objective.gradients(margin, targets), margin.shape)
    return [derivative.reshape(table.shape) for derivative in pair]


def _has_minimum_near(
    slopes: Callable[[float], Array], targets: Targets, value: float, reach: float
) -> bool:
    own = slopes(value)
    slope = float(targets.mean(own))
    if not math.isfinite(slope):
        return False
    # Where only differences of margins matter, as in ranking, the mean slope is rounding noise.
    is_flat = abs(slope) <= _FLAT_SLOPE * float(targets.mean(np.abs(own)))
    return is_flat or not slope * targets.mean(slopes(value - math.copysign(reach, slope))) > 0


def _best_constant(slopes: Callable[[float], Array], targets: Targets) -> float:
    """Return the margin at which the mean slope turns. It is not finite if none is found."""
    if math.isnan(at_zero := float(targets.mean(slopes(0.0)))):
        return math.nan

    def mean_slope(values: Array) -> Array:
        own = slopes(values[0])
        has_faded = not targets.mean(np.abs(own))  # Slopes that underflow have not turned.
        return np.array([at_zero if has_faded else targets.mean(own)])

    tolerance = 8 * float(np.finfo(targets.margin_dtype).eps)
    return float(descend(mean_slope, np.ones(1), tolerance, _MOST_TRIALS)[0])


def gradient_method(objective: Objective) -> Callable[..., Any]:
    """Return the method that a round calls."""
    if isinstance(objective, GuardedObjective):
        return objective.write_guarded
    if isinstance(objective, StatefulObjective):
        return objective.advance
    return (
        objective.write_gradients if isinstance(objective, DirectObjective) else objective.gradients
    )


def runs_on_shards(objective: Objective, *methods: Callable[..., Any]) -> bool:
    """Whether an objective's gradients, and those of its other methods, are `shardwise`."""
    return is_shardwise(gradient_method(objective), *methods)
