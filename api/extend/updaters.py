"""Updaters and split rules."""

from graftboost.core.bins.parameters import BinParameters
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import (
    FittedTree,
    LinearRequest,
    LinearUpdater,
    TreeRequest,
    TreeUpdater,
)
from graftboost.updaters.bins import Bins

__all__ = [
    "BinParameters",
    "Bins",
    "FittedTree",
    "LinearRequest",
    "LinearUpdater",
    "SplitRule",
    "TreeRequest",
    "TreeUpdater",
]
