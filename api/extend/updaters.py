"""Updaters and split rules."""

from typing import TYPE_CHECKING

from graftboost.core.bins.parameters import BinParameters
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import (
    FittedTree,
    LinearRequest,
    LinearUpdater,
    TreeRequest,
    TreeUpdater,
)

if TYPE_CHECKING:
    from graftboost.updaters.bins import Bins

__all__ = [
    "BinParameters",
    "FittedTree",
    "LinearRequest",
    "LinearUpdater",
    "SplitRule",
    "TreeRequest",
    "TreeUpdater",
]
if TYPE_CHECKING:
    __all__ += ["Bins"]

BUILT_IN = {"Bins": "graftboost.updaters.bins"}
