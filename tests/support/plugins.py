"""Plugins that tests of several front ends share."""

import attrs

import graftboost as gb
from graftboost.core.contracts.split_rule import SplitRule

# A hook module. Its callbacks note what they see, and stop training after the round 2.
WATCHER = """
import graftboost as gb

WATCHERS = []

class Watcher(gb.Callback):
    def before_training(self, training):
        self.events, self.history = ["start"], training.history
    def before_round(self, training):
        self.events.append(training.round)
    def after_round(self, training):
        return training.round >= 2
    def after_training(self, training):
        self.events.append(f"end at {training.learner.num_rounds}")
    def close(self):
        self.events.append("closed")

@gb.hookimpl
def graftboost_callback():
    WATCHERS.append(Watcher())
    return WATCHERS[-1]
"""

# For each kind of component: its parameter, and a class to derive a plugin from.
KINDS = {
    "objective": ("objective", gb.registry.objectives.get("reg:squarederror")),
    "metric": ("eval_metric", gb.registry.metrics.get("mae")),
    "booster": ("booster", gb.registry.boosters.get("gbtree")),
    "updater": ("updater", gb.registry.updaters.get("hist")),
    "row sampler": ("row_sampler", gb.registry.samplers.get("uniform")),
    "column sampler": ("column_sampler", gb.registry.samplers.get("colsample")),
    "split rule": ("split_rule", SplitRule),
}


def learner_with(kind, params=None, **members):
    """Return a Learner with a plugin named Mine of that kind, which has those members."""
    parameter, base = KINDS[kind]
    plugin = attrs.frozen(type("Mine", (base,), {"__module__": "mine", **members}))
    return gb.Learner.create(params, **{parameter: plugin()})
