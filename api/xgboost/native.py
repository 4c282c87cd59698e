"""All that this layer takes from Learner and Dataset beyond their public API."""

from typing import Any

from graftboost.core.data.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.wiring import Components


def components_of(learner: Learner) -> Components:
    return learner._components


def changed(data: Dataset, **contents: Any) -> Dataset:
    """Return the same rows with other `features`, `schema` or `mappers`."""
    return data._changed(**contents)


def share_bins(source: Dataset, target: Dataset) -> None:
    """Let training find the bins that were built for the same rows in another Dataset."""
    target._derived["bins"] = source._derived["bins"]
