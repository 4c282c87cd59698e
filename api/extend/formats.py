"""Models and formats."""

from graftboost.core.data.schema import Levels, Schema
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.named_arrays import NamedArrays
from graftboost.core.model.topology import Topology
from graftboost.core.model.tree import LEAF, Forest, LinearLeaves, Member, Tree
from graftboost.core.model.view import ModelView

__all__ = [
    "LEAF",
    "Forest",
    "Levels",
    "LinearLeaves",
    "LinearModel",
    "Member",
    "ModelView",
    "NamedArrays",
    "Schema",
    "Topology",
    "Tree",
]
