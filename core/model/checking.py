"""Checking a model that a plugin has read or built. Kernels check no bounds, so this is first."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import DataError, ModelFileError
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.named_arrays import NamedArrays
from graftboost.core.model.topology import Topology
from graftboost.core.model.tree import LEAF, Forest, Member
from graftboost.core.model.view import ModelView
from graftboost.plugins.errors import PluginError


def checked(view: ModelView) -> ModelView:
    """Return the view with what a reader may leave out filled in, or raise a ModelFileError."""
    try:
        return _completed(view)
    except (DataError, PluginError) as error:
        raise ModelFileError(str(error)) from None


def _completed(view: ModelView) -> ModelView:
    schema, model, params = _checked_schema(view.schema), view.model, dict(view.params)
    _require(
        view.intercept.ndim == 1 and view.num_outputs and np.isfinite(view.intercept).all(),
        "Its intercept must be a finite number for each output.",
    )
    _require(
        all(isinstance(text, str) for pair in view.attributes.items() for text in pair),
        "Its attributes must all be strings.",
    )
    _require(hasattr(model, "num_rounds") or isinstance(model, NamedArrays), "It holds no model.")
    if isinstance(model, Forest | LinearModel):
        _require(
            (model.num_features, model.num_outputs) == (schema.num_features, view.num_outputs),
            f"Its model has {model.num_features} features and {model.num_outputs} outputs, but its "
            f"schema has {schema.num_features} columns and its intercept {view.num_outputs}.",
        )
    if isinstance(model, LinearModel):
        params.setdefault("booster", "gblinear")
    elif type(model) is Forest:
        unrevised = model.unrevised and _checked_rounds(model.unrevised, model, schema.levels)
        rounds = _checked_rounds(model.rounds, model, schema.levels)
        model = attrs.evolve(model, rounds=rounds, unrevised=unrevised)
    return attrs.evolve(view, schema=schema, model=model, params=params)


def _checked_schema(schema: Schema) -> Schema:
    _require(isinstance(schema, Schema), "Its schema is no Schema.")
    columns = range(schema.num_features)
    _require(
        columns and all(feature in columns for feature in (*schema.levels, *schema.kinds)),
        f"Its schema must describe columns among its {schema.num_features}, and have at least one.",
    )
    for feature, levels in schema.levels.items():
        named = levels.count - levels.has_spare
        _require(
            0 <= named <= 2**24 and (levels.names is None or len(levels.names) == named),
            f"The names do not fit the {levels.count} categories of feature {feature}.",
        )
    types = schema.types
    if types is None and schema.levels:
        types = tuple(CATEGORICAL if at in schema.levels else "float" for at in columns)
    return schema.renamed(schema.names).retyped(types)


def _checked_rounds(
    rounds: Any, forest: Forest, levels: Mapping[int, Levels]
) -> tuple[tuple[Member, ...], ...]:
    # Building each tree anew checks the shapes and values of those that `Topology.trees` made.
    rounds = tuple(
        tuple(Member(attrs.evolve(m.tree), int(m.first_output), float(m.weight)) for m in members)
        for members in rounds
    )
    _require(all(rounds), "One of its rounds has no trees.")
    if not (members := [member for members in rounds for member in members]):
        return ()
    for index, member in enumerate(members):
        linear, span = member.tree.linear, member.outputs
        _require(
            member.tree.num_outputs in (1, forest.num_outputs)
            and 0 <= span.start < span.stop <= forest.num_outputs,
            f"Tree {index} must add to one of the model's {forest.num_outputs} outputs, or to all.",
        )
        _require(np.isfinite(member.weight), f"The weight of tree {index} is not finite.")
        _require(
            linear is None
            or ((linear.features >= 0) & (linear.features < forest.num_features)).all(),
            f"A linear leaf of tree {index} uses a feature out of range.",
        )
    left, right, feature, threshold, is_categorical = (
        np.concatenate([getattr(member.tree, name) for member in members])
        for name in ("left", "right", "feature", "threshold", "is_categorical")
    )
    bounds = np.cumsum([0, *(member.tree.num_nodes for member in members)])
    links, is_split = Topology.checked(bounds, left, right), left != LEAF
    for is_faulty, complaint in (
        (~is_split & ((right != LEAF) | is_categorical), "is a leaf with a child or categories"),
        (
            is_split & ((feature < 0) | (feature >= forest.num_features)),
            f"splits on a feature out of range: the model has {forest.num_features}",
        ),
        (is_split & ~is_categorical & np.isnan(threshold), "has a threshold of NaN"),
        (
            is_categorical & ~np.isin(feature, list(levels)),
            "splits on the categories of a feature that has no Levels in the schema",
        ),
    ):
        links.refuse(np.flatnonzero(is_faulty), complaint)
    return tuple(rounds)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ModelFileError(fault)
