"""What the author of a plugin needs beyond `graftboost` itself. docs/extending.md is the guide."""

import importlib
from typing import TYPE_CHECKING

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import blaming, warn
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import PerWeight
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.contracts.booster import Booster, Round
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.contracts.elementwise import ElementwiseObjective
from graftboost.core.contracts.line_search import descend
from graftboost.core.contracts.objective import CompiledObjective, GradientRequest, MeanLoss, Slopes
from graftboost.core.contracts.placement import on_all_rows, where_it_can_run
from graftboost.core.contracts.sampler import ColumnSample, ColumnSampler, RowSampler, SampleRequest
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import (
    FittedTree,
    LinearRequest,
    LinearUpdater,
    TreeRequest,
    TreeUpdater,
)
from graftboost.core.data.queries import Queries
from graftboost.core.data.schema import Levels, Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner.pickling import use_public_paths
from graftboost.core.model.estimator_steps import (
    Calendar,
    Classes,
    Derivation,
    Lookup,
    Pair,
    WeightedSums,
)
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.named_arrays import NamedArrays
from graftboost.core.model.states import State
from graftboost.core.model.topology import Topology
from graftboost.core.model.tree import LEAF, Forest, LinearLeaves, Member, Tree
from graftboost.core.model.view import ModelView
from graftboost.plugins.hooks import PLUGIN_API_VERSION

if TYPE_CHECKING:
    from graftboost.boosters.dropout import DropoutBooster
    from graftboost.boosters.forest import ForestBooster
    from graftboost.boosters.gbtree import GBTree
    from graftboost.boosters.linear_base import LinearBooster
    from graftboost.updaters.bins import Bins

__all__ = [
    "LEAF",
    "PLUGIN_API_VERSION",
    "Array",
    "BinParameters",
    "Bins",
    "Booster",
    "Calendar",
    "Classes",
    "ColumnSample",
    "ColumnSampler",
    "CompiledObjective",
    "Context",
    "Derivation",
    "Distribution",
    "DropoutBooster",
    "ElementwiseObjective",
    "FittedTree",
    "Forest",
    "ForestBooster",
    "GBTree",
    "GradientRequest",
    "Levels",
    "LinearBooster",
    "LinearLeaves",
    "LinearModel",
    "LinearRequest",
    "LinearUpdater",
    "Lookup",
    "MeanLoss",
    "Member",
    "ModelView",
    "NamedArrays",
    "Pair",
    "PerWeight",
    "Queries",
    "Round",
    "RowSampler",
    "SampleRequest",
    "Schema",
    "Slopes",
    "SplitRule",
    "State",
    "Topology",
    "Tree",
    "TreeRequest",
    "TreeUpdater",
    "WeightedSums",
    "blaming",
    "derive_key",
    "descend",
    "feature_values",
    "on_all_rows",
    "uniform_draws",
    "warn",
    "where_it_can_run",
]

# These are imported on first use, since the built-in components import this module.
_IN_COMPONENTS = {
    "DropoutBooster": "graftboost.boosters.dropout",
    "ForestBooster": "graftboost.boosters.forest",
    "GBTree": "graftboost.boosters.gbtree",
    "LinearBooster": "graftboost.boosters.linear_base",
    "Bins": "graftboost.updaters.bins",
}


def feature_values(
    data: Dataset,
    rows: slice | Array = slice(None),
    columns: slice | Array = slice(None),
    *,
    unrounded: bool = False,
) -> Array:
    """Return some cells, however they are stored, as read-only float32, or `unrounded` as float64.

    Missing values are NaN, and categories are their codes.

    `rows` and `columns` of `data` are slices or arrays of indices.
    """
    return (data.features.read_wide if unrounded else data.features.read)(rows, columns)


def uniform_draws(key: int, count: int) -> Array:
    """Return `count` draws in [0, 1). Each depends on its index and the derived `key` alone."""
    draws = np.empty(count)
    fill_uniform(draws, key)
    return draws


def __getattr__(name: str) -> object:
    if name not in _IN_COMPONENTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    kind = getattr(importlib.import_module(_IN_COMPONENTS[name]), name)
    kind.__module__ = __name__  # For pickles, as `use_public_paths` does
    return kind


use_public_paths(__name__)
