"""Making the model of no rounds, and checking that a model suits new data or parameters."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError, ParameterError, blaming
from graftboost.core.contracts.objective import overrides_later, runs_on_shards, sound_intercept
from graftboost.core.contracts.placement import on_all_rows
from graftboost.core.data.features import SparseFeatures
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import is_built_in

_UNESTIMATED_SCORE = (0.5,)
_LOSS_METHODS = {"gradients", "write_pairs", "derivatives"}
# Training takes memory for each column, even an empty one, so a stray index must not add billions.
_COLUMNS_ALWAYS_ALLOWED, _COLUMNS_PER_VALUE = 2**25, 10


def first_snapshot(components: Components, data: Dataset, custom_outputs: int | None) -> Snapshot:
    """Return a model of no rounds.

    `custom_outputs` is the number of outputs in gradients that the caller passed to `boost`. They
    were computed without a model, so the intercept is then `base_score` and is not estimated.
    """
    settings, targets = components.settings, data.targets
    _check_width(data)
    outputs = custom_outputs or _count_outputs(components, targets)
    _check_num_class(components, outputs)
    if settings.base_score is None and settings.boost_from_average and custom_outputs is None:
        intercept = _estimate_intercept(components, targets, outputs)
    else:
        intercept = _given_intercept(components, outputs, targets.margin_dtype)
    return Snapshot(
        schema=data.schema,
        intercept=intercept,
        model=components.booster.start(data.num_features, outputs),
        trained_on_base_margin=targets.base_margin is not None,
        missing=data.missing,
    )


def carry_over(snapshot: Snapshot, earlier: Components, components: Components) -> Snapshot:
    """Adapt a model to changed parameters, such as `base_score`, or raise if it cannot be."""
    settings, outputs = components.settings, snapshot.num_outputs
    _check_num_class(components, outputs)
    model_type = type(components.booster.start(snapshot.schema.num_features, outputs))
    if not isinstance(snapshot.model, model_type):
        raise ParameterError(
            f"The booster {components.booster_name!r} cannot continue a model of "
            f"{earlier.booster_name!r}."
        )
    if settings.base_score not in (None, earlier.settings.base_score):
        learnt = components.having_learnt(snapshot)
        intercept = _given_intercept(learnt, outputs, snapshot.intercept.dtype)
        return attrs.evolve(snapshot, intercept=intercept)
    return snapshot


def check_outputs(components: Components, targets: Targets, snapshot: Snapshot) -> None:
    """Raise unless the objective can go on training a model on these targets."""
    outputs = _count_outputs(components, targets)
    if not components.objective.can_continue(outputs, snapshot.num_outputs):
        raise DataError(
            f"The model has {snapshot.num_outputs} outputs per row, but the objective "
            f"{components.objective_name!r} needs {outputs} for these labels."
        )


def _check_width(data: Dataset) -> None:
    if data.num_features <= _COLUMNS_ALWAYS_ALLOWED:
        return
    features = data.features.at_bin_precision()
    own = data.num_rows * data.num_features
    if isinstance(features, SparseFeatures):
        own = features.num_stored
    if data.num_features > _COLUMNS_PER_VALUE * (values := int(data.targets.shard.add(own))):
        raise DataError(
            f"The data has {data.num_features} columns for only {values} values. Training is "
            f"limited to {_COLUMNS_ALWAYS_ALLOWED} columns, or {_COLUMNS_PER_VALUE} for each "
            "stored value. Drop the empty columns, or hash the features into fewer."
        )


def _count_outputs(components: Components, targets: Targets) -> int:
    objective = components.objective

    def count(rows: Targets) -> int:
        with blaming(f"objective {components.objective_name!r}"):
            objective.check_targets(rows)
            return objective.num_outputs(rows)

    is_local = runs_on_shards(objective, objective.num_outputs, objective.check_targets)
    outputs = count(targets) if is_local else on_all_rows(count, targets)
    if (names := objective.output_names) and not outputs == len(names) == len(set(names)):
        raise PluginError(
            f"The objective {components.objective_name!r} needs a different name for each of its "
            f"{outputs} outputs, but its output_names are {names!r}."
        )
    expected = components.settings.num_target
    if expected not in (None, 1) and expected != targets.num_columns:
        raise DataError(f"'num_target' is {expected}, but rows have {targets.num_columns} labels.")
    return outputs


def _check_num_class(components: Components, outputs: int) -> None:
    if components.settings.num_class not in (0, 1, outputs):
        raise ParameterError(
            f"'num_class' is {components.settings.num_class}, but the model has {outputs} "
            f"outputs per row under the objective {components.objective_name!r}."
        )


def _given_intercept(components: Components, outputs: int, dtype: np.dtype[Any]) -> Array:
    """Return `base_score` as one margin for each output."""
    scores = components.settings.base_score or _UNESTIMATED_SCORE
    if len(scores) not in (1, outputs):
        raise ParameterError(f"'base_score' has {len(scores)} values for {outputs} outputs.")
    with np.errstate(all="ignore"):
        margin = np.array(components.objective.link(np.resize(scores, outputs)), dtype)
    if not np.isfinite(as_float32(margin)).all():
        raise ParameterError(
            f"Parameter 'base_score' is {', '.join(map(str, scores))}, which is outside the range "
            f"that the objective {components.objective_name!r} predicts."
        )
    return read_only(margin)


def _estimate_intercept(components: Components, targets: Targets, outputs: int) -> Array:
    objective = components.objective
    methods = (objective.num_outputs, objective.intercept, objective.guess_intercept)
    # A built-in intercept is that of the built-in loss, which a subclass may have changed.
    is_doubted = (
        overrides_later(type(objective), _LOSS_METHODS, {"intercept", "guess_intercept"})
        and not is_built_in(objective)
        and objective.intercept.__module__.startswith("graftboost.objectives.")
    )

    def estimate(rows: Targets) -> Array:
        found = objective.intercept(rows)
        return sound_intercept(objective, rows, found, is_doubted) if is_doubted else found

    with blaming(f"objective {components.objective_name!r}"):
        is_local = runs_on_shards(objective, *methods)
        found = estimate(targets) if is_local else on_all_rows(estimate, targets)
    with np.errstate(over="ignore"):
        intercept = np.ravel(found).astype(targets.margin_dtype)
    if len(intercept) != outputs or not np.isfinite(as_float32(intercept)).all():
        raise PluginError(
            f"The objective {components.objective_name!r} gave the intercept {intercept}, "
            f"where {outputs} finite values are needed."
        )
    return read_only(intercept)
