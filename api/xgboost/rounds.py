"""A Booster's rounds: before the first, making one from the user's objective, choosing some."""

import copy
import numbers
import operator
import reprlib
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataTypeError, ParameterError
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.contracts.objective import DirectObjective
from graftboost.core.contracts.shardwise import shardwise
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, gradients, state
from graftboost.core.model.rounds import RoundIndexError
from graftboost.core.model.snapshot import Snapshot, squeezed
from graftboost.xgboost import native
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective, Objective, TreeObjective
from graftboost.xgboost.reduced import boost_reduced

Derivatives = Callable[[Array], tuple[Any, Any]]

# An attribute of a model that was stored before its first round, so that its intercept is yet to
# be estimated. Booster.attributes leaves it out.
UNTRAINED = "graftboost.untrained"

_BIN_PARAMETERS = frozenset(attrs.fields_dict(BinParameters))


def outline_of(matrix: DMatrix) -> Dataset:
    """Return none of the rows, but all that gives an untrained model its shape."""
    features = DenseFeatures(np.empty((0, matrix.num_col()), np.float32))
    label = np.empty((0, *matrix.get_label().shape[1:]))
    return Dataset(Table(features, matrix.schema), label, missing=matrix.missing)


def blank_model(learner: Learner, data: Dataset) -> Snapshot:
    """Return a model of no rounds whose intercept is not estimated."""
    components = native.components_of(learner)
    settings, outputs = components.settings, 1
    if settings.num_class > 1 or settings.num_target not in (None, 1):
        outputs = max(settings.num_class, settings.num_target or 1)
    elif data.label is not None and len(data.label):
        outputs = components.objective.num_outputs(data.targets)
    elif data.label is not None:
        outputs = data.targets.num_columns
    return state.first_snapshot(components, data, outputs)


def estimate_intercept(learner: Learner, data: Dataset) -> None:
    """Give a model of no rounds the intercept that a new one would get."""
    first = state.first_snapshot(native.components_of(learner), data, None)
    learner.restore(attrs.evolve(first, schema=learner.snapshot().schema))


def begin_run(learner: Learner) -> None:
    """Ready a fitted Learner for a further call of `train`, as `fit` would."""
    snapshot = learner.snapshot()
    model = native.components_of(learner).booster.before_fit(snapshot.model)
    learner.restore(attrs.evolve(snapshot, model=model))


def chosen(index: Any, available: int) -> slice:
    """Check an index as XGBoost does: none is negative, and a slice holds a round."""
    if isinstance(index, numbers.Integral):
        index = slice(index, int(index) + 1)
    if index is ...:
        return slice(None)
    if not isinstance(index, slice):
        raise DataTypeError(f"Expecting an integer or a slice of rounds; got {index!r}.")
    parts = zip((index.start, index.stop, index.step), (0, available, 1), strict=True)
    start, stop, step = (
        default if part is None or part is ... else operator.index(part) for part, default in parts
    )
    if start < 0 or step < 1:
        raise ParameterError(f"Rounds must start at >= 0, with a step >= 1; got {index!r}.")
    if max(start, stop) > available:
        raise RoundIndexError(f"Layer index out of range: the model has {available} rounds.")
    if stop == 0 == start:  # As in an iteration_range
        return slice(None, None, step)
    if stop <= start:
        raise ParameterError(f"Invalid slice {index!r}. Empty slices make no model.")
    return slice(start, stop, step)


def boost(
    learner: Learner, data: Dataset, custom: CustomObjective, iteration: int, matrix: DMatrix
) -> None:
    """Add a round to a fitted Learner from the user's objective."""

    def compute(margin: Array) -> tuple[Any, Any]:
        if isinstance(custom, Objective):
            return _as_pair(custom(iteration, margin, matrix))
        return _as_pair(custom(margin, matrix))

    def reduce(pair: tuple[Any, Any]) -> tuple[Any, Any] | None:
        return custom.split_grad(iteration, *pair) if isinstance(custom, TreeObjective) else None

    def compute_unreduced(margin: Array) -> tuple[Any, Any]:
        if reduce(pair := compute(margin)) is not None:
            raise ParameterError("`split_grad` cannot be combined with dropout.")
        return pair

    if drops_trees(learner):  # Only the booster knows the margin without the dropped trees.
        adapter = _Adapter(compute_unreduced, (data.num_rows, learner.snapshot().num_outputs))
        twin = copy.copy(learner).set_params(objective=adapter, verbosity=0)
        native.share_margins(learner, twin)
        learner.restore(twin.update(data).snapshot())
        return
    pair = compute(learner.predict(data, output="margin"))
    if (for_splits := reduce(pair)) is None:
        boost_with(learner, data, *pair)
    else:
        boost_reduced(learner, data, pair, for_splits)


def boost_with(learner: Learner, data: Dataset, gradient: Any, hessian: Any) -> None:
    shape = (data.num_rows, learner.snapshot().num_outputs)
    learner.boost(data, *_shaped((gradient, hessian), shape))


def drops_trees(learner: Learner) -> bool:
    booster = native.components_of(learner).booster
    return bool(getattr(booster, "rate_drop", 0) or getattr(booster, "one_drop", False))


def bin_parameters(learner: Learner) -> dict[str, Any]:
    return {name: value for name, value in learner.params.items() if name in _BIN_PARAMETERS}


def _as_pair(result: Any) -> tuple[Any, Any]:
    try:
        gradient, hessian = result
    except (TypeError, ValueError):
        raise DataTypeError(
            f"A custom objective must return a gradient and a hessian; got {reprlib.repr(result)}."
        ) from None
    return gradient, hessian


def _shaped(pair: tuple[Any, Any], shape: tuple[int, int]) -> tuple[Array, Array]:
    """Programs from before XGBoost 2.1 flatten the derivatives of several outputs."""
    gradient, hessian = (as_numbers(values, "The derivatives") for values in pair)
    size = shape[0] * shape[1]
    is_flat = gradient.size == hessian.size == size and size in gradient.shape
    return (gradient.reshape(shape), hessian.reshape(shape)) if is_flat else (gradient, hessian)


class _Adapter(DirectObjective):
    default_metric = "rmse"

    def __init__(self, compute: Derivatives, shape: tuple[int, int]) -> None:
        self._compute, self._shape = compute, shape

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return self._shape[1]

    @shardwise
    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        gradient, hessian = _shaped(self._compute(squeezed(margin).copy()), self._shape)
        gradients.from_arrays(gradient, hessian, None, pairs, targets.shard)
