"""Updaters and split rules."""

from graftboost.core.contracts.updater import (
    FittedTree,
    LinearRequest,
    LinearUpdater,
    TreeRequest,
    TreeUpdater,
)

__all__ = ["FittedTree", "LinearRequest", "LinearUpdater", "TreeRequest", "TreeUpdater"]
