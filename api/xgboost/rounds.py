"""Having a Learner make one round, from its objective or from the user's."""

import copy
import reprlib
from collections.abc import Callable
from typing import Any, cast

import attrs
import numpy as np

from graftboost.core import gradients, state
from graftboost.core.arrays import Array
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.context import Context
from graftboost.core.contracts.objective import DirectObjective
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.targets import Targets
from graftboost.core.errors import DataTypeError, ParameterError
from graftboost.core.learner import Learner
from graftboost.xgboost import native
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective, Objective, TreeObjective

Derivatives = Callable[[Array], tuple[Any, Any]]

_BIN_PARAMETERS = frozenset(attrs.fields_dict(BinParameters))


def outline_of(matrix: DMatrix) -> Dataset:
    """Return none of the rows, but all that gives an untrained model its shape."""
    features = DenseFeatures(np.empty((0, matrix.num_col()), np.float32))
    label = np.empty((0, *matrix.get_label().shape[1:]))
    return Dataset(Table(features, matrix.schema), label, missing=matrix.missing)


def blank_model(learner: Learner, data: Dataset) -> state.Snapshot:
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


def begin_run(learner: Learner) -> None:
    """Ready a fitted Learner for a further call of `train`, as `fit` would."""
    snapshot = learner.snapshot()
    model = native.components_of(learner).booster.before_fit(snapshot.model)
    learner.restore(attrs.evolve(snapshot, model=model))


def derivatives_of(custom: CustomObjective, iteration: int, matrix: DMatrix) -> Derivatives:
    def compute(margin: Array) -> tuple[Any, Any]:
        first = (iteration,) if isinstance(custom, Objective) else ()
        pair = cast(Callable[..., Any], custom)(*first, margin, matrix)
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise DataTypeError(
                "A custom objective must return a gradient and a hessian; "
                f"got {reprlib.repr(pair)}."
            )
        if isinstance(custom, TreeObjective) and custom.split_grad(iteration, *pair) is not None:
            raise ParameterError("Searching for splits on `split_grad` is not offered.")
        return pair[0], pair[1]

    return compute


def boost(learner: Learner, data: Dataset, compute: Derivatives) -> None:
    """Add a round to a fitted Learner from the user's derivatives."""
    if not drops_trees(learner):
        boost_with(learner, data, *compute(learner.predict(data, output="margin")))
        return
    shape = (data.num_rows, learner.snapshot().num_outputs)
    # With dropout, only the booster knows the margin at which the derivatives are needed.
    twin = copy.copy(learner).set_params(objective=_Adapter(compute, shape), verbosity=0)
    learner.restore(twin.update(data).snapshot())


def boost_with(learner: Learner, data: Dataset, gradient: Any, hessian: Any) -> None:
    shape = (data.num_rows, learner.snapshot().num_outputs)
    learner.boost(data, *_shaped((gradient, hessian), shape))


def drops_trees(learner: Learner) -> bool:
    booster = native.components_of(learner).booster
    return bool(getattr(booster, "rate_drop", 0) or getattr(booster, "one_drop", False))


def bin_parameters(learner: Learner) -> dict[str, Any]:
    return {name: value for name, value in learner.params.items() if name in _BIN_PARAMETERS}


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
        gradient, hessian = _shaped(self._compute(state.squeezed(margin).copy()), self._shape)
        gradients.from_arrays(gradient, hessian, None, pairs, targets.shard)
