"""Boosters and samplers."""

from typing import TYPE_CHECKING

from graftboost.core.base.errors import warn
from graftboost.core.contracts.booster import Booster, Round
from graftboost.core.contracts.sampler import ColumnSample, ColumnSampler, RowSampler, SampleRequest
from graftboost.core.model.states import State

if TYPE_CHECKING:
    from graftboost.boosters.dropout import DropoutBooster
    from graftboost.boosters.forest import ForestBooster
    from graftboost.boosters.gbtree import GBTree
    from graftboost.boosters.linear_base import LinearBooster

__all__ = [
    "Booster",
    "ColumnSample",
    "ColumnSampler",
    "Round",
    "RowSampler",
    "SampleRequest",
    "State",
    "warn",
]
if TYPE_CHECKING:
    __all__ += ["DropoutBooster", "ForestBooster", "GBTree", "LinearBooster"]

BUILT_IN = {
    "DropoutBooster": "graftboost.boosters.dropout",
    "ForestBooster": "graftboost.boosters.forest",
    "GBTree": "graftboost.boosters.gbtree",
    "LinearBooster": "graftboost.boosters.linear_base",
}
