"""The registry of each kind of component."""

from typing import Any

from graftboost.core.contracts.booster import Booster
from graftboost.core.contracts.metric import Metric
from graftboost.core.contracts.model_format import ModelFormat
from graftboost.core.contracts.objective import Objective
from graftboost.core.contracts.updater import LinearUpdater, TreeUpdater
from graftboost.plugins.discovery import Discovery
from graftboost.plugins.registry import Registry

discovery = Discovery()

boosters: Registry[Booster[Any]] = Registry("boosters", (Booster,), discovery)
objectives: Registry[Objective] = Registry("objectives", (Objective,), discovery)
metrics: Registry[Metric] = Registry("metrics", (Metric,), discovery)
updaters: Registry[Any] = Registry("updaters", (TreeUpdater, LinearUpdater), discovery)
formats: Registry[ModelFormat] = Registry("formats", (ModelFormat,), discovery)

# The kinds that take parameters.
ALL: tuple[Registry[Any], ...] = (boosters, objectives, metrics, updaters)
