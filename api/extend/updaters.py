"""Updaters and split rules."""

from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import (
    FittedTree,
    LinearRequest,
    LinearUpdater,
    TreeRequest,
    TreeUpdater,
)

__all__ = [
    "FittedTree",
    "LinearRequest",
    "LinearUpdater",
    "SplitRule",
    "TreeRequest",
    "TreeUpdater",
]
