"""All that this layer takes from Learner and Dataset beyond their public API."""

import copy
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.array import on_host
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import squeezed


def components_of(learner: Learner) -> Components:
    return learner._components


def is_fitted(learner: Learner) -> bool:
    return learner._snapshot is not None


def without_base_margin(learner: Learner) -> Learner:
    """Return a copy that starts from its intercept, even if it was trained on a base margin."""
    snapshot = attrs.evolve(learner.snapshot(), trained_on_base_margin=False)
    return copy.copy(learner).restore(snapshot)


def share_margins(source: Learner, target: Learner) -> None:
    """Let a copy use and update the cached margins, so that its round does not predict them."""
    target._margins = source._margins


def prediction_to_score(learner: Learner, data: Dataset, as_margin: bool) -> Array:
    """Predict from the margin that metrics get, so that dart walks only the changed trees."""
    snapshot, components = learner.snapshot(), learner._components
    aligned = learner._for_prediction(data, snapshot)
    margin = squeezed(np.array(on_host(learner._margins.to_score(aligned, snapshot, components))))
    return margin if as_margin else np.asarray(components.objective.predict(margin), margin.dtype)


def changed(data: Dataset, **contents: Any) -> Dataset:
    """Return the same rows with other `features`, `schema` or `mappers`."""
    return data._changed(**contents)
