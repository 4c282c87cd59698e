"""The contract of a loss."""

import abc
import copy
import functools
import math
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, as_floats
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import DefaultsForNewFields, fields_of
from graftboost.core.compute.pool import allowed_threads
from graftboost.core.contracts.line_search import descend
from graftboost.core.contracts.metric import Metric
from graftboost.core.contracts.placement import (
    is_shardwise,
    report_host_work,
    shardwise,
    where_it_can_run,
)
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import PluginError


@attrs.frozen(eq=False)
class Slopes:
    """One output's gradients at any shift from a round's margin, for line search.

    `at` maps a shift of each row, float64 (rows,), to the unweighted float32 gradients there.
    `curvature` is the round's weighted hessians, or None if the rows' weights stand in for them.
    A Newton step beyond `longest_safe_step` may be far too long. Unless `is_penalised`, the search
    ignores the penalties and limits on leaf values.
    """

    at: Callable[[Array], Array]
    curvature: Array | None
    longest_safe_step: float = 0.0
    is_penalised: bool = True


def _as_limit(limit: Any) -> float | Array:
    values = np.array(limit, np.float64)
    if values.ndim > 1 or not (values.size and (values >= 0).all()):
        raise PluginError(
            f"A step limit must be a number from 0 up, or one for each output; got {limit!r}."
        )
    return float(values.item()) if values.size == 1 else values


@attrs.frozen(eq=False)
class StepLimits:
    """How far one round may move a margin: each limit is one number, or one for each output.

    A move up to `trusted` is taken as it is, and one up to `longest` if the round lowers the loss.
    Otherwise the round is retried, with Newton steps of at most `short`.

    By default `trusted` and `longest` are infinite, and `short`, which is before `eta`, is half of
    `trusted`. Set `longest` so that gradients stay finite that far away.
    """

    trusted: float | Array = attrs.field(default=math.inf, converter=_as_limit)
    longest: float | Array = attrs.field(default=math.inf, converter=_as_limit)
    short: float | Array = attrs.field(
        default=attrs.Factory(lambda self: self.trusted / 2, takes_self=True), converter=_as_limit
    )


@attrs.define(eq=False)
class GradientRequest:
    """What `CompiledObjective.write_pairs` works on, and where it leaves its results.

    `margin` is always (rows, outputs). `pairs` is float32 (outputs, rows, 2), for the weighted
    gradients and hessians. A booster may make several requests in a round, with other margins.

    `learnt` takes values for the attributes that `Objective.learnt` names. They hold from the next
    round on, and those of the round's last request count. `slopes` takes each output's Slopes, or
    None, if leaves are to be refitted by a line search. Slopes must keep a copy of `margin`.

    Leaves are refitted only if `Objective.implied_parameters` sets `refit_leaves`. `intercept` is
    the model's.
    """

    margin: Array
    targets: Targets
    pairs: Array
    context: Context = Context()
    round: int = 0
    learnt: dict[str, Any] = attrs.Factory(dict)
    slopes: list[Slopes | None] = attrs.Factory(list)
    intercept: Array | None = None  # The model's, or None if there is no model

    @property
    def key(self) -> int:
        """The key of the round's random draws."""
        return derive_key(self.context.seed, self.round, "objective")

    def report_host_work(self, subject: str) -> None:
        """Warn, once for each data set, that `subject` has had to leave the GPU."""
        report_host_work(self.context, self.targets, subject)


_NO_LIMITS = StepLimits()
# The objective and the request for which a round is calling `gradients`
calling_gradients: ContextVar[tuple[object, GradientRequest | None]] = ContextVar(
    "calling gradients", default=(None, None)
)
# Without step limits, an estimated intercept is kept if the minimum is within this distance of it,
# or within half of its size.
_NEAR = 8.0
_FLAT_SLOPE, _MOST_TRIALS = 1e-4, 120


class Objective(DefaultsForNewFields, abc.ABC):
    """A loss. Only `gradients` and `default_metric` are required.

    Margins and predictions are (rows,) when the model has one output, else (rows, outputs).
    Margins and labels are float32, or float64 where they need the digits, in any mix.

    Its methods take the `margin`, and the `targets` with the labels. By default, the link is the
    identity, all labels are taken, and there are as many outputs as `output_names`, or else as
    label columns. A subclass may also have these:

    - `default_metric`: A metric's name. Without it, the user must pass `eval_metric`.
    - `output_names`: A name for each output, which `graftboost predict` puts in its header.
    - `losses(margin, targets)`: Each row's loss, whose mean is the metric "loss".
    - `learnt`: The names of the attributes that `learn` estimates.
    - `normalises_weights`: Whether scaling all weights leaves the gradients as they are.

    Examples:
        >>> import numpy as np, graftboost as gb
        >>> class Squared(gb.Objective):
        ...     default_metric = "rmse"
        ...     def gradients(self, margin, targets):
        ...         return margin - targets.label, np.ones_like(margin)
        >>> data = gb.Dataset([[1], [2], [3], [4]], [1, 1, 9, 9])
        >>> gb.Learner.create(objective=Squared()).fit(data, 30).predict([[4]]).round().tolist()
        [9.0]
    """

    # True if scaling all weights leaves the gradients as they are. Unset penalties, which otherwise
    # follow small weights, then keep their defaults.
    normalises_weights: ClassVar[bool] = False

    # A name for each output, if they have names. Their number is then that of the outputs.
    output_names: ClassVar[tuple[str, ...]] = ()

    _writes_pairs: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def default_metric(self) -> str:
            """The name of the metric to use if the user names none; a class attribute will do."""

        @property
        def learnt(self) -> tuple[str, ...]:
            """The attributes that `learn` sets, and that are saved with each round."""

    else:
        learnt = ()

    @abc.abstractmethod
    def gradients(self, margin: Array, targets: Targets) -> tuple[Array, Array]:
        """Return the loss's first and second derivatives by the margin, each in its shape.

        They are those of unweighted rows: the Learner multiplies them by the weights. The second
        may be a full hessian or Fisher matrix, (rows, outputs, outputs), for natural gradients.
        """

    def loss_metric(self) -> Metric | None:
        """Return the metric named "loss": here, the mean of `losses(margin, targets)`, if any."""
        return MeanLoss(self) if hasattr(self, "losses") else None

    def learn(self, margin: Array, targets: Targets) -> Mapping[str, Any]:
        """Return new values for attributes that `learnt` names, before a round's gradients."""
        return {}

    def with_state(self, state: Mapping[str, Any]) -> Self:
        """Return a copy whose `learnt` attributes have the values in `state`."""
        arrays = {name: np.asarray(state[name]) for name in self.learnt if name in state}
        if not arrays:
            return self
        values = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        own: Any = self
        fields = {it.name: values.pop(it.name) for it in fields_of(type(own)) if it.name in values}
        own = attrs.evolve(own, **fields) if fields else copy.copy(own)
        for name, value in values.items():
            object.__setattr__(own, name, value)
        return cast(Self, own)

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        """Return the limits of a round's moves, for a loss whose Newton steps can overshoot."""
        return _NO_LIMITS

    def implied_parameters(self) -> Mapping[str, Any]:
        """Return defaults for other components' parameters, which the user's values override.

        A penalty given as `extend.PerWeight(10)` follows small weights.
        """
        return {}

    def cautions(self, given: Mapping[str, Any]) -> list[str]:
        """Return warnings about the user's `given` parameters that suit this loss badly."""
        return []

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        """Return how many margins a row has."""
        return len(self.output_names) or targets.num_columns

    def can_continue(self, needed: int, present: int) -> bool:
        """Whether labels with `needed` outputs can train a model that has `present` ones."""
        return needed == present

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        """Raise a DataError for labels that the loss cannot take."""

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Return the margin to start from, one for each output.

        Here it is `guess_intercept`, or the best constant if that guess is far from it.
        """
        return sound_intercept(self, targets, self.guess_intercept(targets))

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        """Return an estimate of each output's intercept: here, one Newton step from zero."""
        gradient, hessian = _derivatives_at(self, targets, np.zeros(self.num_outputs(targets)))
        return np.asarray(-targets.mean(gradient) / np.maximum(targets.mean(hessian), 1e-12))

    def link(self, value: Array) -> Array:
        """Turn `value`, a user's `base_score`, into a margin."""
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

    @property
    def predicts_distribution(self) -> bool:
        """Whether it has a method `distribution(*parameters)`, which returns one of SciPy's."""
        return callable(getattr(self, "distribution", None))

    def _gradient_methods(self) -> tuple[Callable[..., Any], ...]:
        """Return the methods whose marks tell where a round's gradients can be computed."""
        return (self.gradients,)


def overrides_later(kind: type, names: set[str], others: set[str]) -> bool:
    """Whether a class has one of those methods from further down its bases than all the others."""
    last = next(base for base in kind.__mro__ if (names | others) & vars(base).keys())
    return not others & vars(last).keys()


LOOP_CONSTANTS = 4


@attrs.frozen(eq=False)
class GradientLoop:
    """A kernel that computes one output's gradients in any round, and that other kernels can call.

    It takes `(margin, label, weight, constants, pairs)` for some rows. The arrays are flat float32,
    `weight` may be empty, and there are LOOP_CONSTANTS constants.
    """

    address: int
    label: Array
    weight: Array
    constants: tuple[float, ...]
    pairs: Array


class CompiledObjective(Objective):
    """An objective that applies weights itself and writes in place, which suits kernels.

    Rounds call `write_pairs`, unless a subclass has since overridden `gradients`.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._writes_pairs = not overrides_later(cls, {"gradients"}, {"write_pairs"})

    @abc.abstractmethod
    def write_pairs(self, request: GradientRequest) -> None:
        """Fill `request.pairs` with weighted gradients and hessians."""

    def gradients(self, margin: Array, targets: Targets) -> tuple[Array, Array]:
        table = np.array(as_floats(margin)).reshape(targets.num_rows, -1)
        pairs = np.empty((table.shape[1], len(table), 2), np.float32)
        caller, request = calling_gradients.get()
        if caller is self and request is not None and targets is request.targets:
            # An override is calling this in a round. So use the round's draws and state, and the
            # weights, on which a loss that relates rows depends in more ways than by a factor.
            self.write_pairs(attrs.evolve(request, margin=table, pairs=pairs, slopes=[]))
            if targets.weight is not None:
                pairs /= np.where(targets.weight > 0, targets.weight, 1)[:, None]
        else:
            context = Context(threads=allowed_threads())
            self.write_pairs(GradientRequest(table, targets.unweighted(), pairs, context))
        gradient, hessian = pairs.T
        return gradient.reshape(np.shape(margin)), hessian.reshape(np.shape(margin))

    def _gradient_loop(self, request: GradientRequest) -> GradientLoop | None:
        """Return a loop that does what `write_pairs` would in any round, if there is one."""
        return None

    def _gradient_methods(self) -> tuple[Callable[..., Any], ...]:
        return (self.write_pairs,) if self._writes_pairs else (self.write_pairs, self.gradients)


@attrs.frozen
class MeanLoss(Metric):
    """The weighted mean of an objective's `losses`."""

    objective: Any

    higher_is_better = False
    scores_margins = True

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        def mean(rows: Targets, margin: Array) -> float:
            losses = np.asarray(self.objective.losses(margin, rows))
            if losses.shape not in (margin.shape, margin.shape[:1]):
                raise DataError(f"The losses have shape {losses.shape}, for {len(margin)} rows.")
            return float(rows.mean(losses).mean())

        return where_it_can_run(self.objective.losses, mean, targets, prediction)


def checked_pair(result: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return a gradient and a hessian in the margin's shape, or say what is wrong with them.

    A full hessian is (rows, outputs, outputs) instead.
    """
    if not isinstance(result, tuple | list | np.ndarray) or len(result) != 2:
        raise DataError("gradients must return two arrays: the gradient and the hessian.")
    gradient, hessian = as_numbers(result[0], "The gradient"), as_numbers(result[1], "The hessian")
    outputs = math.prod(shape[1:])
    is_square = hessian.shape == (shape[0], outputs, outputs)
    to_check = {"gradient": gradient} if is_square else {"gradient": gradient, "hessian": hessian}
    for name, values in to_check.items():
        if values.shape not in (shape, (*shape, 1)):
            raise DataError(f"The {name} has shape {values.shape}, but the margin {shape}.")
    return gradient.reshape(shape), hessian if is_square and outputs > 1 else hessian.reshape(shape)


def limits_of(objective: Objective, targets: Targets) -> StepLimits:
    """Return an objective's step limits, which are the same on every worker."""
    # The id comes first, so that two objectives are never compared: their fields may be arrays.
    method, key = objective.step_limits, (id(objective), objective)
    return targets.derived("step limits", key, lambda: where_it_can_run(method, method, targets))


def sound_intercept(
    objective: Objective, targets: Targets, estimate: Array, is_doubted: bool = False
) -> Array:
    """Return each output's estimate, or its best constant if that is beyond a trusted step.

    Training converges from a near estimate as well, and then gives XGBoost's model. An estimate
    also stays if no constant is best, as when all times are censored. One that `is_doubted` stays
    only then, or if it is the best.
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
            if not _has_minimum_near(slopes, targets, value, 0.0 if is_doubted else reach):
                best = _best_constant(slopes, targets)
                intercept[output] = best if math.isfinite(best) else value
    return intercept


def _derivatives_at(objective: Objective, targets: Targets, values: Array) -> list[Array]:
    """Return the (rows, outputs) gradients and hessians when all rows have the same margins."""
    table = np.tile(values.astype(targets.margin_dtype), (targets.num_rows, 1))
    margin = table[:, 0] if len(values) == 1 else table
    gradient, hessian = checked_pair(objective.gradients(margin, targets), margin.shape)
    if hessian.ndim == 3:
        hessian = np.diagonal(hessian, axis1=1, axis2=2)
    return [gradient.reshape(table.shape), hessian.reshape(table.shape)]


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


def runs_on_shards(objective: Objective, *methods: Callable[..., Any]) -> bool:
    """Whether an objective's gradients, and those of its other methods, are `shardwise`."""
    return is_shardwise(*objective._gradient_methods(), *methods)
