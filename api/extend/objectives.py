"""Objectives and metrics."""

from graftboost.core.base.errors import blaming, warn
from graftboost.core.base.parameters import PerWeight
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.contracts.elementwise import ElementwiseObjective
from graftboost.core.contracts.line_search import descend
from graftboost.core.contracts.objective import CompiledObjective, GradientRequest, MeanLoss, Slopes
from graftboost.core.contracts.placement import on_all_rows, where_it_can_run
from graftboost.core.data.queries import Queries

__all__ = [
    "CompiledObjective",
    "Distribution",
    "ElementwiseObjective",
    "GradientRequest",
    "MeanLoss",
    "PerWeight",
    "Queries",
    "Slopes",
    "blaming",
    "descend",
    "on_all_rows",
    "warn",
    "where_it_can_run",
]
