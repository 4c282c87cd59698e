"""Models and formats."""

from graftboost.core.data.schema import Levels, Schema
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
from graftboost.core.model.topology import Topology
from graftboost.core.model.tree import LEAF, Forest, LinearLeaves, Member, Tree
from graftboost.core.model.view import ModelView

__all__ = [
    "LEAF",
    "Calendar",
    "Classes",
    "Derivation",
    "Forest",
    "Levels",
    "LinearLeaves",
    "LinearModel",
    "Lookup",
    "Member",
    "ModelView",
    "NamedArrays",
    "Pair",
    "Schema",
    "Topology",
    "Tree",
    "WeightedSums",
]
