"""All that this layer takes from Learner and Dataset beyond their public API."""

from graftboost.core.data.dataset import Dataset
from graftboost.core.data.features import Features
from graftboost.core.data.schema import Schema
from graftboost.core.learner import Learner
from graftboost.core.wiring import Components


def components_of(learner: Learner) -> Components:
    return learner._components


def changed(
    data: Dataset, *, features: Features | None = None, schema: Schema | None = None
) -> Dataset:
    """Return the same fields and fixed bins, with other features or another schema."""
    return data._changed(features=features or data.features, schema=schema or data.schema)
