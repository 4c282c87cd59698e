"""Boosters and samplers."""

import importlib
from typing import TYPE_CHECKING

from graftboost.core.base.errors import warn
from graftboost.core.contracts.booster import Booster, Round
from graftboost.core.contracts.sampler import ColumnSample, ColumnSampler, RowSampler, SampleRequest
from graftboost.core.model.states import State

if TYPE_CHECKING:
    from graftboost.boosters.forest import ForestBooster
    from graftboost.boosters.gbtree import GBTree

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
    __all__ += ["ForestBooster", "GBTree"]

_BUILT_IN = {"ForestBooster": "graftboost.boosters.forest", "GBTree": "graftboost.boosters.gbtree"}


def built_in(name: str) -> type:
    if name not in _BUILT_IN:
        raise AttributeError(f"module 'graftboost.extend' has no attribute {name!r}")
    kind: type = getattr(importlib.import_module(_BUILT_IN[name]), name)
    kind.__module__ = "graftboost.extend"  # For pickles, as `use_public_paths` does
    return kind
