"""The registry of each kind of component."""

from typing import Any

from graftboost.core.base.context import Context
from graftboost.core.contracts.booster import Booster
from graftboost.core.contracts.callback import Callback
from graftboost.core.contracts.metric import Metric
from graftboost.core.contracts.model_format import ModelFormat
from graftboost.core.contracts.objective import Objective
from graftboost.core.contracts.sampler import ColumnSampler, RowSampler
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import LinearUpdater, TreeUpdater
from graftboost.plugins.discovery import Discovery
from graftboost.plugins.errors import FAILURES, PluginError, describe
from graftboost.plugins.registry import Registry

discovery = Discovery()

boosters: Registry[Booster[Any]] = Registry("boosters", (Booster,), discovery)
objectives: Registry[Objective] = Registry("objectives", (Objective,), discovery)
metrics: Registry[Metric] = Registry("metrics", (Metric,), discovery)
updaters: Registry[Any] = Registry("updaters", (TreeUpdater, LinearUpdater), discovery)
samplers: Registry[Any] = Registry("samplers", (RowSampler, ColumnSampler), discovery)
split_rules: Registry[SplitRule] = Registry("split_rules", (SplitRule,), discovery)
formats: Registry[ModelFormat] = Registry("formats", (ModelFormat,), discovery)

# The kinds that take parameters.
ALL: tuple[Registry[Any], ...] = (boosters, objectives, metrics, samplers, split_rules, updaters)


def callbacks_of_plugins(context: Context) -> list[Callback]:
    """Ask each hook plugin for its callback. One that fails is left out, with a warning."""
    callbacks = []
    for plugin in discovery.manager.hook.graftboost_callback.get_hookimpls():
        try:
            if isinstance(callback := plugin.function(), Callback):
                callbacks.append(callback)
            elif callback is not None:
                raise PluginError(f"{callback!r} is no Callback.")
        except FAILURES as error:
            context.warn(f"Training goes on without {plugin.plugin_name}: {describe(error)}")
    return callbacks
