"""The `shotgun` and `coord_descent` updaters."""

import functools

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError, warn
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import parameter
from graftboost.core.compute.pool import map_tasks
from graftboost.core.contracts.placement import shardwise
from graftboost.core.contracts.updater import LinearRequest, LinearUpdater
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.linear_columns import Columns, linear_columns
from graftboost.updaters.linear.selectors import CELLS_PER_THREAD, SELECTORS, Sweep
from graftboost.updaters.linear.sharded import ShardedSweep
from graftboost.updaters.linear.steps import Rule, start_residuals, sum_pairs
from graftboost.updaters.scoring import weight_scale

_LEAST_CURVATURE = float(np.float32(1e-5))
_SMALL_SCALE = 1e-3


@attrs.frozen(kw_only=True)
class StepParameters:
    """How far a coefficient moves."""

    eta: float = parameter(
        0.5, "The factor on each coefficient's step.", aliases=["learning_rate"], at_least=0
    )
    reg_lambda: float = parameter(
        0.0, "L2 penalty on coefficients, per unit of row weight.", aliases=["lambda"], at_least=0
    )
    reg_alpha: float = parameter(
        0.0, "L1 penalty on coefficients, per unit of row weight.", aliases=["alpha"], at_least=0
    )


@attrs.frozen(kw_only=True)
class Shotgun(LinearUpdater):
    """Coordinate descent over all features, as XGBoost's `shotgun` runs on one thread."""

    steps: StepParameters = attrs.Factory(StepParameters)
    feature_selector: str = parameter(
        "cyclic", "The order in which a round visits the features.", choices=list(SELECTORS)
    )

    def __attrs_post_init__(self) -> None:
        if self.feature_selector not in ("cyclic", "shuffle"):
            raise ParameterError(
                "The updater 'shotgun' takes the feature_selector 'cyclic' or 'shuffle'. "
                f"For {self.feature_selector!r}, set updater='coord_descent'."
            )

    @shardwise
    def update(self, coefficients: Array, request: LinearRequest) -> Array:
        return _descend(coefficients, request, self.steps, self.feature_selector, top_k=0)


@attrs.frozen(kw_only=True)
class CoordinateDescent(LinearUpdater):
    """Coordinate descent over features that are taken in turn, at random or by step size.

    For each output, a round takes these features, by `feature_selector`:

    - "cyclic": Every feature, in order.
    - "shuffle": Every feature, in a new random order. `shotgun` has only these two.
    - "random": As many draws as there are features, with replacement.
    - "thrifty": The features by falling size of their steps, sized once at the start of the round.
    - "greedy": The feature with the largest step, again and again. Each choice reads all the data,
      so set `top_k`.

    As in XGBoost, the last two take at most one step fewer than there are features. With the
    others, `top_k` gives a warning.

    Also as there, a feature stays put in a round if the sum of its squares times the weighted
    hessians is below 1e-5, and rows with a negative hessian are left out. The limit is lowered in
    proportion if the feature's values are all below 1e-3, and for small weights.

    Threads share the outputs, the rows when margins are computed, and the features when they are
    ranked. The steps of one output run on one thread.
    """

    steps: StepParameters = attrs.Factory(StepParameters)
    feature_selector: str = parameter(
        "cyclic", "Which features a round visits, and in what order.", choices=list(SELECTORS)
    )
    top_k: int = parameter(
        0, "The most steps of `greedy` or `thrifty` in a round; 0 means no limit.", at_least=0
    )

    def __attrs_post_init__(self) -> None:
        if self.top_k and self.feature_selector not in ("greedy", "thrifty"):
            warn(
                f"Parameter 'top_k' has no effect on the selector {self.feature_selector!r}. "
                "It needs 'greedy' or 'thrifty'."
            )

    @shardwise
    def update(self, coefficients: Array, request: LinearRequest) -> Array:
        return _descend(coefficients, request, self.steps, self.feature_selector, self.top_k)


def _descend(
    coefficients: Array, request: LinearRequest, steps: StepParameters, selector: str, top_k: int
) -> Array:
    """Move each output's bias and then its features. Outputs do not affect each other."""
    data, threads = request.data, request.context.threads
    if (odds := data.feature_weights) is not None and np.ptp(odds[odds > 0]) > 0:
        raise ParameterError(
            "The Dataset's feature_weights would have no effect: a linear model samples no "
            "features. Use only the weights 0, which leaves a feature out, and 1."
        )
    columns, shard = linear_columns(data, threads), data.targets.shard
    weight = float(shard.total_rows if data.weight is None else shard.total(data.weight))
    new_sweep = Sweep if shard.is_whole else functools.partial(ShardedSweep, shard=shard)
    least = data.derived("least curvatures", None, lambda: _least_curvatures(data, columns))
    rule = Rule(float(steps.eta), steps.reg_alpha * weight, steps.reg_lambda * weight, least)
    by_output = np.array(coefficients.T, np.float32, order="C")

    def fit(output: int) -> None:
        own, residuals = by_output[output], np.empty(2 * data.num_rows, np.float32)
        slope, curvature = shard.add(sum_pairs(request.gradients[output]))
        step = np.float32(-rule.eta * slope / curvature if curvature != 0 else 0.0)
        own[-1] += step
        start_residuals(request.gradients[output], step, columns.is_dense, residuals)
        sweep = new_sweep(
            columns=columns,
            rule=rule,
            coefficients=own,
            residuals=residuals,
            key=derive_key(request.key, output),
            top_k=top_k,
            threads=max(1, threads // len(by_output)),
        )
        SELECTORS[selector](sweep)

    # On a cluster, outputs take turns: all workers must send their messages in the same order.
    is_threaded = shard.is_whole and len(columns.values) >= CELLS_PER_THREAD
    map_tasks(threads if is_threaded else 1, fit, len(by_output))
    return by_output.T


def _least_curvatures(data: Dataset, columns: Columns) -> Array:
    """Return for each feature the curvature below which its coefficient is left alone.

    It is XGBoost's 1e-5, lowered for features or weights of small scale. For a feature whose
    feature weight is zero, it is infinite.
    """
    maximum, largest = data.targets.shard.maximum, np.zeros(data.num_features)
    used = np.flatnonzero(np.diff(columns.starts))
    highs, lows = (
        extreme.reduceat(columns.values, columns.starts[used])
        for extreme in (np.maximum, np.minimum)
    )
    largest[used] = np.maximum(highs, -lows)
    scales = maximum(largest)
    scales[(scales == 0) | (scales >= _SMALL_SCALE)] = 1
    least = _LEAST_CURVATURE * np.square(scales) * weight_scale(data.targets)
    return np.where(
        True if data.feature_weights is None else data.feature_weights > 0, least, np.inf
    )
