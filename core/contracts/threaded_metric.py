"""The optional contract of a metric that uses the Learner's threads."""

import abc
import functools
from collections.abc import Callable

from graftboost.core.arrays import Array
from graftboost.core.cluster.gathering import is_shardwise, on_all_rows
from graftboost.core.context import Context
from graftboost.core.contracts.metric import Metric
from graftboost.core.data.targets import Targets


class ThreadedMetric(Metric):
    """A metric that is told how many threads it may use. Its score must not depend on them."""

    @abc.abstractmethod
    def evaluate_on(self, prediction: Array, targets: Targets, threads: int) -> float:
        """Do as `evaluate` does, on up to so many threads."""

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        return self.evaluate_on(prediction, targets, 1)


def evaluate_metric(metric: Metric, prediction: Array, targets: Targets, context: Context) -> float:
    """Score with a metric of either kind."""
    method: Callable[..., float]
    score: Callable[[Array, Targets], float]
    if isinstance(metric, ThreadedMetric):
        method, score = (
            metric.evaluate_on,
            functools.partial(metric.evaluate_on, threads=context.threads),
        )
    else:
        method = score = metric.evaluate
    if is_shardwise(method):
        return float(score(prediction, targets))
    return float(on_all_rows(lambda whole, values: score(values, whole), targets, prediction))
