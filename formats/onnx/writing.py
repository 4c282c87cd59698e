"""Describing a model as an ONNX graph."""

import math
from typing import Any

import numpy as np

from graftboost import ModelFileError
from graftboost.extend import (
    LEAF,
    Array,
    Calendar,
    Derivation,
    LinearModel,
    Member,
    ModelView,
    Tree,
)
from graftboost.formats.onnx.derived import with_derived_columns
from graftboost.formats.onnx.graph import Graph, Value
from graftboost.formats.onnx.inputs import Table, input_names, read_inputs
from graftboost.formats.onnx.outputs import write_outputs
from graftboost.formats.onnx.trees import forest_margins


def write_graph(view: ModelView) -> bytes:
    if "derived features" in view.traits and view.derivation is None:
        raise ModelFileError(
            "This Learner has derived features, which its Graft estimator makes. Save the "
            "estimator as ONNX, or run `graftboost convert` on its file."
        )
    derivation = view.derivation or Derivation(schema=view.schema, missing=view.missing)
    graph = Graph(input_names(derivation.schema))
    markers = [] if math.isnan(derivation.missing) else [derivation.missing]
    markers += [0.0] if "dense zeros as missing" in view.traits else []
    table = read_inputs(graph, derivation.schema, _wide_columns(view, derivation), markers)
    if derivation.steps:
        table = with_derived_columns(table, derivation)
    if len(table.places) != view.schema.num_features:
        raise ModelFileError("The derived features do not make the model's columns.")
    write_outputs(_margin(table, view).astype(view.intercept.dtype), view)
    return graph.to_bytes()


def _wide_columns(view: ModelView, derivation: Derivation) -> set[int]:
    """Return the user's columns that are read unrounded."""
    model, columns = view.model, set(range(derivation.schema.num_features))
    if isinstance(model, LinearModel):
        wide = columns if model.is_wide else set()
    else:
        wide = columns & model.wide_features()
    return wide | {it.column for it in derivation.steps if isinstance(it, Calendar) and it.is_wide}


def _margin(table: Table, view: ModelView) -> Value:
    graph, model, intercept = table.values.graph, view.model, view.intercept
    if isinstance(model, LinearModel):
        cells = table.columns(range(model.num_features))
        cells = (cells if model.is_wide else cells.astype(np.float32)).astype(np.float64)
        terms = graph.apply(
            "MatMul", graph.where(cells.is_nan(), 0, cells), model.coefficients[:-1]
        )
        parts = [terms + model.coefficients[-1]]
    else:
        members = model.members(range(model.num_rounds))
        if intercept.dtype == np.float32 and not view.trained_on_base_margin:
            # We add the trees to the intercept, so starting there too gives the same rounding.
            members, intercept = [_constant_tree(intercept), *members], np.zeros_like(intercept)
        parts = list(forest_margins(table, members, view.schema.levels, view.num_outputs))

    start = graph.constant([intercept], np.float64)
    if view.trained_on_base_margin:
        name, dtype = graph.unused_name("base_margin"), view.intercept.dtype
        start = graph.input(name, dtype, view.num_outputs).astype(np.float64)
        if view.params.get("base_score") is not None:  # It then stands in for an absent one.
            graph.constant([view.intercept], dtype, name)
    return sum((part.astype(np.float64) for part in parts or [table.zeros()]), start)


def _constant_tree(values: Array) -> Member:
    leaf = np.array([LEAF])
    unused = ("feature", "threshold", "default_left", "gain", "cover")
    zeros: dict[str, Any] = dict.fromkeys(unused, np.zeros(1))
    return Member(Tree(left=leaf, right=leaf, value=values[None], **zeros), 0)
