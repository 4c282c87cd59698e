"""The optional contract of a metric that uses the Learner's threads."""

import abc
from collections.abc import Callable

from graftboost.core.arrays import Array
from graftboost.core.cluster.gathering import is_shardwise, where_it_can_run
from graftboost.core.context import Context
from graftboost.core.contracts.metric import MeanMetric, Metric
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import is_built_in


class ThreadedMetric(Metric):
    """A metric that is told how many threads it may use. Its score must not depend on them."""

    @abc.abstractmethod
    def evaluate_on(self, prediction: Array, targets: Targets, threads: int) -> float:
        """Do as `evaluate` does, on up to so many threads."""

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        return self.evaluate_on(prediction, targets, 1)


def evaluate_metric(metric: Metric, prediction: Array, targets: Targets, context: Context) -> float:
    """Score with a metric of either kind."""
    method: Callable[..., float] = metric.evaluate
    options = {}
    if isinstance(metric, ThreadedMetric):
        method, options = metric.evaluate_on, {"threads": context.threads}

    def score(rows: Targets, values: Array) -> float:
        result = method(values, rows, **options)
        try:
            return float(result)
        except (TypeError, ValueError):
            raise PluginError(f"The score must be one number; got {result!r}.") from None

    if isinstance(metric, MeanMetric) and is_shardwise(method) and not is_built_in(metric):
        return where_it_can_run(metric.losses, score, targets, prediction)
    return where_it_can_run(method, score, targets, prediction)
