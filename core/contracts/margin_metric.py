"""The optional contract of a metric that scores margins, as an objective's own loss does."""

import abc

from graftboost.core.arrays import Array
from graftboost.core.contracts.metric import Metric
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import PluginError

# The name under which an objective's `loss_metric` is asked for and reported.
OWN_LOSS = "loss"


class MarginMetric(Metric):
    """A metric that needs margins, because predictions round to their limits long before those."""

    @abc.abstractmethod
    def evaluate_margins(self, margin: Array, targets: Targets, threads: int) -> float:
        """Score (rows,) or (rows, outputs) margins. The score must not depend on the threads."""

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        raise PluginError(f"The metric {type(self).__name__} scores margins, not predictions.")
