"""Boosting rounds from a custom objective, from given gradients and hessians, or from no rows."""

import copy
import reprlib
from collections.abc import Callable
from typing import Any, cast

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.base.keys import derive_key
from graftboost.core.contracts.objective import CompiledObjective, GradientRequest
from graftboost.core.contracts.placement import shardwise
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, gradients
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.snapshot import squeezed
from graftboost.core.model.tree import LEAF, Forest, Member, Tree
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective, Objective, TreeObjective

Pair = tuple[Any, Any]  # Gradients and hessians

# Parameters that fix the number of outputs, which the helper of `_boost_reduced` must not inherit
_OUTPUT_PARAMETERS = ("base_score", "eval_metric", "num_class", "num_target")


def boost(
    learner: Learner, data: Dataset, custom: CustomObjective, iteration: int, matrix: DMatrix
) -> None:
    """Add a round to a fitted Learner from the user's objective."""

    def compute(margin: Array) -> Pair:
        if isinstance(custom, Objective):
            return _as_pair(custom(iteration, margin, matrix))
        return _as_pair(custom(margin, matrix))

    def reduce(pair: Pair) -> Pair | None:
        return custom.split_grad(iteration, *pair) if isinstance(custom, TreeObjective) else None

    def compute_unreduced(margin: Array) -> Pair:
        if reduce(pair := compute(margin)) is not None:
            raise ParameterError("`split_grad` cannot be combined with dropout.")
        return pair

    if drops_trees(learner):  # Only the booster knows the margin without the dropped trees.
        adapter = _Adapter(compute_unreduced, (data.num_rows, learner.snapshot().num_outputs))
        twin = copy.copy(learner).set_params(objective=adapter, verbosity=0)
        twin.share_margin_cache(learner)
        learner.restore(twin.update(data).snapshot())
        return
    pair = compute(learner.predict(data, output="margin"))
    if (for_splits := reduce(pair)) is None:
        boost_with(learner, data, *pair)
    else:
        _boost_reduced(learner, data, pair, for_splits)


def boost_with(learner: Learner, data: Dataset, gradient: Any, hessian: Any) -> None:
    """Add a round to a fitted Learner from the given derivatives."""
    shape = (data.num_rows, learner.snapshot().num_outputs)
    learner.boost(data, *_shaped((gradient, hessian), shape))


def add_empty(learner: Learner) -> None:
    """Add a round that changes no prediction, which is all that no rows can teach."""
    snapshot = learner.snapshot()
    model = snapshot.model
    if isinstance(model, LinearModel):
        model = attrs.evolve(model, num_rounds=model.num_rounds + 1)
    elif isinstance(model, Forest):
        names = ("feature", "threshold", "default_left", "gain", "cover")
        zeros: dict[str, Any] = dict.fromkeys(names, np.zeros(1))
        leaf = Tree(left=np.array([LEAF]), right=np.array([LEAF]), value=np.zeros((1, 1)), **zeros)
        members = tuple(Member(leaf, output) for output in range(model.num_outputs))
        model = attrs.evolve(model, rounds=(*model.rounds, members))
    else:
        raise DataError(f"The booster {learner.components.booster_name!r} cannot train on no rows.")
    learner.restore(attrs.evolve(snapshot, model=model))


def with_dropout(learner: Learner) -> Learner:
    """Return a copy that predicts without the trees that the next round drops."""
    snapshot, dart = learner.snapshot(), cast(Any, learner.components.booster)
    model = dart.with_dropout(snapshot.model, learner.context.seed)
    return copy.copy(learner).restore(attrs.evolve(snapshot, model=model))


def drops_trees(learner: Learner) -> bool:
    """Whether training uses dart's dropout."""
    booster = learner.components.booster
    return bool(getattr(booster, "rate_drop", 0) or getattr(booster, "one_drop", False))


def _boost_reduced(learner: Learner, data: Dataset, for_leaves: Pair, for_splits: Pair) -> None:
    """Add a round whose splits come from other derivatives than its leaves (`split_grad`).

    A helper Learner grows the trees on `for_splits`, and `refresh` fits their leaves to the others.
    """
    snapshot, given = learner.snapshot(), learner.params
    forest, outputs = snapshot.model, snapshot.num_outputs
    if given.get("multi_strategy") != "multi_output_tree" or not isinstance(forest, Forest):
        raise ParameterError("`split_grad` needs multi_strategy='multi_output_tree'.")
    if "monotone_constraints" in given:
        raise ParameterError("Monotonic constraints are not supported with reduced gradients.")
    # The helper starts from no rounds each time, so its seed must tell the rounds apart.
    seed = derive_key(learner.context.seed, forest.num_rounds) % 2**31
    helper = copy.copy(learner).set_params(
        dict.fromkeys(_OUTPUT_PARAMETERS), objective="reg:squarederror", seed=seed, verbosity=0
    )
    rows = data
    if data.base_margin is not None:
        rows = data.derived("without base_margin", None, lambda: data.with_fields(base_margin=None))

    def one_round(width: int, earlier: tuple[Any, ...], pair: Pair) -> tuple[Member, ...]:
        model = Forest(forest.num_features, width, earlier)
        zeros = np.zeros(width, np.float32)
        start = attrs.evolve(snapshot, intercept=zeros, model=model, trained_on_base_margin=False)
        helper.restore(start)
        members: tuple[Member, ...] = helper.boost(rows, *pair).snapshot().model.rounds[0]
        return members

    grown = one_round(np.size(for_splits[0]) // data.num_rows or 1, (), for_splits)
    widened = tuple(
        Member(attrs.evolve(member.tree, value=np.zeros((member.tree.num_nodes, outputs))), 0)
        for member in grown
    )
    helper.set_params(process_type="update", updater="refresh", refresh_leaf=True)
    rounds = (*forest.rounds, one_round(outputs, (widened,), for_leaves))
    learner.restore(attrs.evolve(snapshot, model=attrs.evolve(forest, rounds=rounds)))


def _as_pair(result: Any) -> Pair:
    try:
        gradient, hessian = result
    except (TypeError, ValueError):
        raise DataTypeError(
            f"A custom objective must return a gradient and a hessian; got {reprlib.repr(result)}."
        ) from None
    return gradient, hessian


def _shaped(pair: Pair, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Reshape flat derivatives to (rows, outputs). Programs before XGBoost 2.1 flatten them."""
    gradient, hessian = (as_numbers(values, "The derivatives") for values in pair)
    size = shape[0] * shape[1]
    is_flat = gradient.size == hessian.size == size and size in gradient.shape
    return (gradient.reshape(shape), hessian.reshape(shape)) if is_flat else (gradient, hessian)


class _Adapter(CompiledObjective):
    """A custom objective as a component, so that dart can call it on the margin after dropout."""

    default_metric = "rmse"

    def __init__(self, compute: Callable[[Array], Pair], shape: tuple[int, int]) -> None:
        self._compute, self._shape = compute, shape

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return self._shape[1]

    @shardwise
    def write_pairs(self, request: GradientRequest) -> None:
        gradient, hessian = _shaped(self._compute(squeezed(request.margin).copy()), self._shape)
        gradients.from_arrays(gradient, hessian, None, request.pairs, request.targets.shard)
